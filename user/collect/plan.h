/*
 * What to collect, as the command line asked for it. The command that fills a plan owns it, and
 * everything below reads it as const. A copy made by assignment borrows all that the original
 * points to, so it must not outlive that, nor be given to plan_free.
 */
#pragma once

#include "events/event.h"
#include "store/recording.h"
#include "system/cpus.h"

enum source_choice { SOURCE_AUTO, SOURCE_DRIVER, SOURCE_PERF, SOURCE_TIMER };

typedef ARRAY(uint32_t) pid_list;

/* plan_free frees every member but those that are const or marked as borrowed. */
struct plan {
	/* What is sampled or counted, and how. */
	enum source_choice source;
	char *event_names; /* as typed, or NULL */
	const char *preset, *event_files; /* the same */
	event_list events; /* never empty: cycles by default */
	bool default_events; /* no -e: the timer may stand in for cycles */
	bool detailed; /* the caches' events are counted too */
	bool counting; /* nothing is sampled: see count/counting.h */
	uint32_t frequency; /* samples a second, for events with no period */
	uint64_t period; /* of -c, which the events have been given; or 0 */
	enum stack_mode stacks;
	uint64_t buffer_size; /* of each CPU's ring; 0 lets the source choose */
	unsigned branches; /* inexact samples keep this many branch records */
	bool imprecise; /* neither precision nor branch records are added unasked */
	bool data_addresses; /* samples carry them, so data mappings are followed too */
	char **counted_functions; /* NULL, or the patterns of --count-calls */
	bool estimate_calls; /* `branches` is among the events, with all its branch records */
	bool off_cpu; /* waits are recorded too */
	bool heap; /* the command's allocations are recorded, and nothing is sampled by time */
	uint64_t heap_sample_bytes; /* the mean distance between their samples; 0 for all */

	/* Which processes and CPUs. */
	bool system_wide;
	pid_list pids;
	pid_list tids; /* these threads alone, without their descendants */
	const char *user, *cgroup; /* as typed, or NULL; each narrows `system_wide` */
	uint32_t shell; /* if not 0, it is followed where the whole system is not permitted */
	bool some_cpus; /* -C was given; otherwise every CPU, those that come online included */
	struct cpus cpus;

	/* The command, and how it is started. */
	char **command; /* borrowed; NULL if there is none */
	const int *command_streams; /* borrowed: its input, output and errors; NULL for ours */
	bool command_output_to_stderr; /* standard output is kept for a report */
	bool command_is_load; /* on the processes in `pids`, which alone are sampled */
	bool reads_output; /* for the results of benchmarks, and for counts of work */
	enum harness harness; /* that it is known to run */
	GRegex *work_pattern; /* its group, in the output, is the work done; or NULL */
	bool as_root;
	bool no_jit; /* runtimes are neither given settings nor attached to */
	bool jit_env; /* runtimes get their settings through the command's environment */
	bool itt; /* the command is pointed to our collector for Intel's ITT */
	bool java_agent; /* every JVM under the command gets our agent, not just the command */

	/* When sampling runs. */
	uint64_t delay; /* before sampling begins, and before the duration does */
	uint64_t duration; /* 0 for no limit */
	bool paused;
	bool quiet_machine;
	bool in_background; /* `sepctl stop` ends it */

	/* The recording. */
	const char *output; /* NULL for the next rNNN.sep */
	bool force;
	bool keep_arguments; /* it holds the whole command line, not just the program */
	uint64_t max_size; /* before its names; 0 for no limit */
	bool rolling; /* at that size, the oldest samples go and sampling goes on */
};

/* NULL-ended, in the order of their enums. */
extern const char *const source_choice_names[], *const stack_mode_names[];

void plan_free(struct plan *plan);
typedef struct plan plan_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(plan_t, plan_free)

/* Whether it names anything to watch but its command. */
bool plan_has_targets(const struct plan *plan);
/* Those, in words, such as "The whole system". The caller frees it. */
char *plan_subject(const struct plan *plan);

/* Adds what it takes to find the timed part of each of a harness's benchmarks, and name its code.
 */
void plan_expect_harness(struct plan *plan, enum harness harness);

/* Tells a recording where, when and by what plan it is made. */
void machine_describe(struct recording *recording, const struct plan *plan);
/* `wall_clock` is in nanoseconds since 1970. */
void machine_set_date(struct recording *recording, uint64_t wall_clock);
