#include "collect/describe.h"

#include <cpuid.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "store/command_line.h"
#include "system/file.h"

static void describe_processor(struct recording *recording)
{
	unsigned words[13] = { 0 };

	for (unsigned *at = words, leaf = 0x80000002; leaf <= 0x80000004; leaf++, at += 4)
		__get_cpuid(leaf, at, at + 1, at + 2, at + 3);
	fact_set_text(recording, "cpu", g_strstrip((char *)words));
}

void machine_set_date(struct recording *recording, uint64_t wall_clock)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(wall_clock / SECOND);
	g_autofree char *date = g_date_time_format(time, "%FT%TZ");

	fact_set_text(recording, "date", date);
	fact_set_number(recording, "wall_clock", wall_clock);
}

void machine_describe(struct recording *recording, const struct plan *plan)
{
	g_autofree char *boot_id = file_text("/proc/sys/kernel/random/boot_id");
	g_autofree char *command = plan->command ? g_strjoinv(" ", plan->command) : NULL;
	g_autofree char *program = command ? command_without_arguments(command) : NULL;
	struct utsname system;

	uname(&system);
	fact_set_text(recording, "version", SEPCTL_VERSION);
	fact_set_text(recording, "host", system.nodename);
	fact_set_text(recording, "kernel", system.release);
	fact_set_text(recording, "boot_id", boot_id);
	fact_set_text(recording, "command", plan->keep_arguments ? command : program);
	machine_set_date(recording, clock_read(CLOCK_REALTIME));
	fact_set_number(recording, "frequency", plan->frequency);
	if (plan->stacks)
		fact_set_text(recording, "stacks", stack_mode_names[plan->stacks]);
	if (plan->preset)
		fact_set_text(recording, "preset", plan->preset);
	describe_processor(recording);
}
