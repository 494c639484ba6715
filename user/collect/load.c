#include "collect/load.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cpus.h"
#include "base/file.h"

enum { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, STEAL, FIELDS };

static void add_times(cpu_times *times, int64_t sign)
{
	g_autofree char *text = file_text("/proc/stat");
	uint64_t tick = sign * (SECOND / sysconf(_SC_CLK_TCK));

	for (char *at = text; at && (at = strstr(at, "\ncpu"));) {
		uint64_t cpu = g_ascii_strtoull(at + strlen("\ncpu"), &at, 10), ticks[FIELDS];

		for (int i = 0; i < FIELDS; i++)
			ticks[i] = g_ascii_strtoull(at, &at, 10);
		if (cpu >= MOST_CPUS)
			continue;
		if (cpu >= times->count)
			array_resize(times, cpu + 1);
		times->items[cpu].busy +=
			(ticks[USER] + ticks[NICE] + ticks[SYSTEM] + ticks[IRQ] + ticks[SOFTIRQ]) *
			tick;
		times->items[cpu].user += (ticks[USER] + ticks[NICE]) * tick;
		times->items[cpu].interrupts += (ticks[IRQ] + ticks[SOFTIRQ]) * tick;
		times->items[cpu].stolen += ticks[STEAL] * tick;
	}
}

void load_begin(cpu_times *times)
{
	add_times(times, -1);
}

void load_end(cpu_times *times)
{
	add_times(times, 1);
	/* A CPU that went offline meanwhile has no end to set against its beginning. */
	for_each(time, times)
		if ((int64_t)time->busy < 0)
			*time = (struct cpu_time){ 0 };
}
