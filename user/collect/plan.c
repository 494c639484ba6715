#include "collect/plan.h"

#include <cpuid.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "store/command_line.h"
#include "system/file.h"

const char *const source_choice_names[] = { "auto", "driver", "perf", "timer", NULL };
const char *const stack_mode_names[] = { "none", "auto", "fp", "dwarf", "lbr", NULL };

bool plan_has_targets(const struct plan *plan)
{
	return plan->system_wide || plan->pids.count || plan->tids.count;
}

char *plan_subject(const struct plan *plan)
{
	if (plan->user)
		return g_strconcat("The user ", plan->user, plan->cgroup ? " in the cgroup " : NULL,
				   plan->cgroup, NULL);
	if (plan->cgroup)
		return g_strconcat("The cgroup ", plan->cgroup, NULL);
	return g_strdup(plan->system_wide  ? "The whole system"
			: plan->tids.count ? "The threads given"
					   : "The processes given");
}

void plan_expect_harness(struct plan *plan, enum harness harness)
{
	plan->reads_output = true;
	plan->harness = harness;
	plan->stacks = plan->stacks ?: STACKS_AUTO;
	plan->jit_env |= harness == HARNESS_PYTEST && !plan->no_jit;
	/* JMH measures in a JVM that it starts. */
	plan->java_agent |= harness == HARNESS_JMH && !plan->no_jit;
}

void plan_free(struct plan *plan)
{
	g_clear_pointer(&plan->work_pattern, g_regex_unref);
	event_list_free(&plan->events);
	array_free(&plan->pids);
	array_free(&plan->tids);
	g_strfreev(plan->counted_functions);
	g_free(plan->event_names);
}

void machine_set_date(struct recording *recording, uint64_t wall_clock)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(wall_clock / SECOND);
	g_autofree char *date = g_date_time_format(time, "%FT%TZ");

	recording->info.date = run_info_text(&recording->info, date);
	recording->info.wall_clock = wall_clock;
}

void machine_describe(struct recording *recording, const struct plan *plan)
{
	struct run_info *info = &recording->info;
	g_autofree char *boot_id = file_text("/proc/sys/kernel/random/boot_id");
	g_autofree char *command = !plan->command	  ? NULL
				   : plan->keep_arguments ? g_strjoinv(" ", plan->command)
							  : command_title(plan->command);
	unsigned brand[13] = { 0 };
	struct utsname system;

	for (unsigned *at = brand, leaf = 0x80000002; leaf <= 0x80000004; leaf++, at += 4)
		__get_cpuid(leaf, at, at + 1, at + 2, at + 3);
	uname(&system);
	info->version = SEPCTL_VERSION;
	info->host = run_info_text(info, system.nodename);
	info->kernel = run_info_text(info, system.release);
	info->cpu = run_info_text(info, g_strstrip((char *)brand));
	info->boot_id = run_info_text(info, boot_id);
	info->command = run_info_text(info, command);
	info->preset = run_info_text(info, plan->preset);
	info->frequency = plan->frequency;
	info->stacks = plan->stacks;
	machine_set_date(recording, clock_read(CLOCK_REALTIME));
}
