#include "machine/load.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "system/cpus.h"
#include "system/file.h"

enum { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, STEAL, FIELDS };

static void add_line(struct cpu_time *time, char *figures, int64_t sign)
{
	uint64_t tick = sign * (SECOND / sysconf(_SC_CLK_TCK)), ticks[FIELDS];

	for (int i = 0; i < FIELDS; i++)
		ticks[i] = g_ascii_strtoull(figures, &figures, 10);

	uint64_t user = ticks[USER] + ticks[NICE], interrupts = ticks[IRQ] + ticks[SOFTIRQ];

	time->busy += (user + ticks[SYSTEM] + interrupts) * tick;
	time->user += user * tick;
	time->interrupts += interrupts * tick;
	time->stolen += ticks[STEAL] * tick;
	time->unpaired += sign;
}

void load_add(cpu_times *times, int64_t sign)
{
	g_autofree char *text = file_text("/proc/stat");

	for (char *at = text; at && (at = strstr(at, "\ncpu"));) {
		uint64_t cpu = g_ascii_strtoull(at + strlen("\ncpu"), &at, 10);

		if (cpu >= MOST_CPUS)
			continue;
		if (cpu >= times->count)
			array_resize(times, cpu + 1);
		add_line(&times->items[cpu], at, sign);
	}
	for_each(time, times)
		if (sign > 0 && time->unpaired)
			*time = (struct cpu_time){ 0 };
}

void load_add_whole(struct cpu_time *time, int64_t sign)
{
	g_autofree char *text = file_text("/proc/stat");

	if (text && g_str_has_prefix(text, "cpu "))
		add_line(time, text + strlen("cpu "), sign);
}

struct cpu_time load_of_children(void)
{
	struct rusage usage;

	getrusage(RUSAGE_CHILDREN, &usage);

	uint64_t user = usage.ru_utime.tv_sec * SECOND + usage.ru_utime.tv_usec * MICROSECOND,
		 system = usage.ru_stime.tv_sec * SECOND + usage.ru_stime.tv_usec * MICROSECOND;

	return (struct cpu_time){ .busy = user + system, .user = user };
}
