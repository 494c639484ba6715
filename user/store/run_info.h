/*
 * What a recording says of its run, apart from its tables. In the file and in reports it is a JSON
 * object, whose keys are the members' names; run_info.c has the one table that converts it.
 *
 * Times are in nanoseconds. What is not known is 0, empty or "". The texts of a recording's
 * run_info are literals, or come from run_info_text.
 */
#pragma once

#include <stdbool.h>

#include "base/array.h"
#include "base/json.h"

/* Of each of these enums, a later version's value reads as one past the last. */
enum run_source { RUN_UNKNOWN, RUN_DRIVER, RUN_PERF, RUN_TIMER, RUN_HEAP };
enum stack_mode { STACKS_NONE, STACKS_AUTO, STACKS_FP, STACKS_DWARF, STACKS_LBR };
enum architecture { ARCHITECTURE_X86_64 };
enum harness {
	HARNESS_NONE,
	HARNESS_GOOGLE,
	HARNESS_GO,
	HARNESS_CRITERION,
	HARNESS_PYTEST,
	HARNESS_JMH,
	HARNESSES
};

/* Something that the user must know, with its reason and remedy. Notes never steer code. */
struct run_note {
	const char *topic, *text;
};

/* One CPU's samples. */
struct cpu_tally {
	uint64_t cpu, taken, kept, lost;
};

/* A time in which the driver throttled a CPU, since the recording began. */
struct throttle_gap {
	uint64_t cpu, start, end;
};

/* The driver's count of an event, and for how long it was counted, summed over CPUs. */
struct counted_event {
	const char *event;
	uint64_t count, running, enabled;
};

/* One type of core of a hybrid processor. */
struct run_cores {
	const char *name;
	ARRAY(uint64_t) cpus;
	ARRAY(const char *) lacking; /* the event types that it has no event for */
};

struct cpu_load {
	uint64_t cpu, busy, stolen;
	ARRAY(uint64_t) siblings; /* the core's other CPUs */
};

/* What else went on in the machine, which may explain a difference between runs. */
struct run_conditions {
	ARRAY(struct cpu_load) cpus;
	json_t *settings; /* texts, by the keys of machine/noise.h and "pinning"; may be NULL */
	uint64_t watched; /* the time that all this covers */
	uint64_t collector_time;
	uint64_t elapsed, command_time; /* of a command that was watched from start to end */
	uint64_t migrations, kilohertz;
	bool has_migrations;
};

#define MOST_WORK 9e15

/* How much a run got done. A harness's results are in the table of measurements. */
struct run_work {
	uint64_t thousandths; /* of the units that were stated; 0 if none were */
	enum harness harness; /* that its output showed */
	uint64_t mentioned; /* a count in its output, which may or may not be its work */
	const char *mentioned_as; /* the word beside that count */
	bool served; /* a server was sampled, under the command's load */
};

struct run_info {
	enum run_source source;
	enum architecture architecture;
	enum stack_mode stacks;
	const char *version; /* of the sepctl that collected it */
	const char *host, *kernel, *cpu, *boot_id;
	const char *command, *preset;
	uint64_t frequency; /* the samples a second that were asked for */
	uint64_t heap_sample_bytes; /* between samples; 0 if every allocation is there */
	uint64_t deepest_stack; /* the bytes of stack that BPF could copy, if it was used */
	ARRAY(struct run_cores) cores; /* empty unless the processor is hybrid */

	const char *date; /* ISO 8601 */
	uint64_t wall_clock; /* `date`, since 1970 */
	uint64_t origin; /* the collector's clock when the recording began */
	uint64_t duration, paused; /* `paused` is the part without sampling */
	uint64_t rolled_off; /* samples from before this time were dropped */
	uint64_t cpu_time, sampled_time; /* the kernel's account of the targets, and the timer's */

	bool incomplete; /* unfinished, damaged, or with a part left out */
	ARRAY(struct cpu_tally) cpus;
	uint64_t lost, lost_calls, lost_switches, lost_wait_stacks;
	const char *lost_remedy; /* what prevents losses, if a larger --buffer-size does not */
	uint64_t throttled, throttled_time, filtered;
	uint64_t cut_stacks, gapped_stacks;
	ARRAY(struct throttle_gap) gaps;
	ARRAY(struct counted_event) counted;

	bool imported, has_waits; /* not stored: it is a perf.data; waits are being recorded */
	bool ibs; /* if cycles have exact addresses, they are of the instructions that IBS tagged */
	bool other_clock; /* its times are not CLOCK_MONOTONIC's */
	bool no_cpu, no_time, no_tid; /* its samples lack these */

	struct run_bench {
		const char *id; /* the same in all runs of one `sepctl bench`; "" outside one */
		uint64_t round;
		const char *command; /* as it was typed */
		bool sequential; /* the bench ended once its verdicts were settled */
		const char *margin, *confidence; /* its options, as they were typed */
		bool same_work;
	} bench;
	struct run_work work;
	struct run_conditions conditions;
	/* From where branch records freeze to the interrupt, in a loop of jumps. */
	struct record_gap {
		bool measured;
		uint64_t jumps, cycles;
	} record_gap;
	json_t *skid; /* the calibration that was used, by event type; may be NULL */
	const char *debuginfod; /* the build ids whose files came from a server, between spaces */
	ARRAY(struct run_note) notes;

	json_t *stored; /* as it was read, for what later versions add; NULL in a new recording */
	GStringChunk *texts;
};

void run_info_init(struct run_info *info);
void run_info_free(struct run_info *info);

/* A copy of the text that lasts as long as `info`. NULL gives "". */
const char *run_info_text(struct run_info *info, const char *text);

/* "driver", "perf", "timer", "heap", a later version's word, or "". */
const char *run_source_name(const struct run_info *info);

/* Replaces all of `info`. A member of the wrong type counts as absent. */
void run_info_from_json(struct run_info *info, json_t *object);
/* A new object, as it is stored. */
json_t *run_info_to_json(const struct run_info *info);
/* The same for a report, without the notes and what only sepctl needs. */
json_t *run_info_to_report(const struct run_info *info);

/* The position in `cores` of a CPU's type; 0 if it is not there. */
unsigned run_core_type(const struct run_info *info, uint32_t cpu);
/* "" on a processor with one type. */
const char *run_core_name(const struct run_info *info, unsigned type);
/* A bit for each type of core that lacks the event type. */
uint32_t run_cores_lacking(const struct run_info *info, const char *event_type);
