#include "cli/demands.h"

#include "profile/data.h"
#include "profile/filter.h"
#include "profile/kernel_entries.h"
#include "store/command_line.h"
#include "store/cores.h"
#include "store/facts.h"

static bool has_event_type(const struct recording *recording, enum event_kind kind)
{
	for_each(event_type, &recording->event_types)
		if (event_type->kind == kind)
			return true;
	return false;
}

static bool has_data_addresses(const struct recording *recording)
{
	for_each(detail, &recording->details)
		if (detail->data)
			return true;
	return false;
}

static bool has_jit_code(const struct recording *recording)
{
	for_each(body, &recording->names.bodies)
		if (body->tier)
			return true;
	for_each(module, &recording->modules)
		if (module->kind == MODULE_JIT)
			return true;
	return false;
}

static void find_mark(void *found, const struct sample *samples, size_t count)
{
	for (size_t i = 0; i < count; i++)
		*(bool *)found |= samples[i].mark != 0;
}

/* If the samples cannot be read, the view itself will say so. */
static bool has_marks(struct recording *recording)
{
	bool found = false;

	return !recording_scan_totals(recording, find_mark, &found, NULL) || found;
}

static bool recording_has(struct recording *recording, enum content content,
			  const struct filter *filter)
{
	switch (content) {
	case CONTENT_STACKS:
		/* Call counts bring callers of their own. */
		return *fact_text(recording, "stacks") ||
		       (recording->calls.count > 1 && !has_event_type(recording, KIND_CALLS));
	case CONTENT_WAITS:
		return has_event_type(recording, KIND_WALL_CLOCK);
	case CONTENT_SYSTEM_CALLS:
		return !system_calls_lack(recording);
	case CONTENT_ALLOCATIONS:
		return !strcmp(fact_text(recording, "source"), "heap");
	case CONTENT_CALL_COUNTS:
		return has_event_type(recording, KIND_CALLS);
	case CONTENT_CPUS:
		return hits_have_cpus(recording);
	case CONTENT_THREADS:
		return !fact_number(recording, "no_tid");
	case CONTENT_TIMES:
		return !fact_number(recording, "no_time");
	case CONTENT_HOST:
		return *fact_text(recording, "host");
	case CONTENT_CORE_TYPES:
		return *cores_name(recording, 0);
	case CONTENT_DATA_ADDRESSES:
		return has_data_addresses(recording);
	case CONTENT_MEMORY_LEVELS:
		return has_data_addresses(recording) || has_memory_accesses(recording);
	case CONTENT_MARKS:
		return has_marks(recording);
	case CONTENT_JIT_CODE:
		return has_jit_code(recording);
	case CONTENT_MANAGED_FRAMES:
		return charge_finds_own_code(recording, &filter->charge);
	case CONTENT_ARGUMENTS:
		return !command_lacks_arguments(recording_command(recording));
	default:
		return true;
	}
}

static bool plan_may_give(const struct plan *plan, enum content content)
{
	switch (content) {
	case CONTENT_STACKS:
		return plan->stacks;
	case CONTENT_WAITS:
		return plan->off_cpu;
	case CONTENT_SYSTEM_CALLS:
		return plan->stacks && !plan->heap;
	case CONTENT_ALLOCATIONS:
		return plan->heap;
	case CONTENT_CPUS:
		return !plan->heap;
	case CONTENT_DATA_ADDRESSES:
	case CONTENT_MEMORY_LEVELS:
		return plan->data_addresses;
	default:
		return true;
	}
}

#define FOR_MEMORY "record with --preset memory, or with `perf mem record`"

static const struct {
	const char *name, *remedy;
	/* It depends on what ran and where, not on how it was recorded, so one recording will do.
	 */
	bool incidental;
} contents[CONTENT_COUNT] = {
	[CONTENT_STACKS] = { .name = "call stacks", .remedy = "record with -g" },
	[CONTENT_WAITS] = { .name = "waits", .remedy = "record with --off-cpu" },
	[CONTENT_SYSTEM_CALLS] = { .name = "named kernel frames",
				   .remedy = "record under sudo, with -g or --off-cpu" },
	[CONTENT_ALLOCATIONS] = { .name = "allocations", .remedy = "record with `sepctl heap`" },
	[CONTENT_CALL_COUNTS] = { .name = "call counts",
				  .remedy =
					  "record with --count-calls FUNCTION, or with --estimate-calls" },
	[CONTENT_CPUS] = { .name = "CPU numbers",
			   .remedy =
				   "record with `sepctl record`, or with `perf record --sample-cpu`" },
	[CONTENT_THREADS] = { .name = "process and thread ids",
			      .remedy = "record with `sepctl record` or `perf record`" },
	[CONTENT_TIMES] = { .name = "sample times", .remedy = "record with `perf record -T`" },
	[CONTENT_HOST] = { .name = "the host's name",
			   .remedy = "record with `sepctl record`, or with `perf record` to a file",
			   .incidental = true },
	[CONTENT_CORE_TYPES] = { .name = "core types",
				 .remedy =
					 "record with `sepctl record` on a hybrid processor, or use --by cpu",
				 .incidental = true },
	[CONTENT_DATA_ADDRESSES] = { .name = "data addresses",
				     .remedy = FOR_MEMORY,
				     .incidental = true },
	[CONTENT_MEMORY_LEVELS] = { .name = "samples of memory accesses",
				    .remedy = FOR_MEMORY,
				    .incidental = true },
	[CONTENT_MARKS] = { .name = "marked samples",
			    .remedy =
				    "while recording, run `sepctl mark TEXT`, or call sep_begin() of <sep/marks.h>",
			    .incidental = true },
	[CONTENT_JIT_CODE] = { .name = "JIT code",
			       .remedy =
				       "record a program that a JIT compiles, such as Java, .NET or Node, without --no-jit",
			       .incidental = true },
	[CONTENT_MANAGED_FRAMES] = { .name = "managed frames",
				     .remedy =
					     "record Java, .NET, Node or Python with -g and without --no-jit, or use --charge-to own",
				     .incidental = true },
	[CONTENT_ARGUMENTS] = { .name = "the command's arguments",
				.remedy = "record with --arguments" },
};

static const enum content key_contents[KEY_COUNT] = {
	[KEY_HOST] = CONTENT_HOST,
	[KEY_PROCESS] = CONTENT_THREADS,
	[KEY_PID] = CONTENT_THREADS,
	[KEY_THREAD] = CONTENT_THREADS,
	[KEY_CPU] = CONTENT_CPUS,
	[KEY_STACK] = CONTENT_STACKS,
	[KEY_MARK] = CONTENT_MARKS,
	[KEY_STATE] = CONTENT_WAITS,
	[KEY_SYSCALL] = CONTENT_SYSTEM_CALLS,
	[KEY_WAKER] = CONTENT_WAITS,
	[KEY_SIZE] = CONTENT_ALLOCATIONS,
	[KEY_TIER] = CONTENT_JIT_CODE,
	[KEY_CORE] = CONTENT_CORE_TYPES,
	[KEY_VARIABLE] = CONTENT_DATA_ADDRESSES,
	[KEY_MAPPING] = CONTENT_DATA_ADDRESSES,
	[KEY_CACHELINE] = CONTENT_DATA_ADDRESSES,
	[KEY_LEVEL] = CONTENT_MEMORY_LEVELS,
};

void demands_add_key(struct demands *demands, enum key key)
{
	g_autofree char *option = g_strconcat("--by ", key_names[key], NULL);
	/* Inlined frames are a stack too, and "no mark" is a true answer. */
	const char **askers =
		key == KEY_STACK || key == KEY_MARK ? demands->wanted : demands->needed;

	askers[key_contents[key]] = g_intern_string(option);
	if (key == KEY_CORE)
		askers[CONTENT_CPUS] = g_intern_string(option);
}

void demands_add_filter(struct demands *demands, const struct filter *filter)
{
	const struct {
		bool given;
		enum content content;
		const char *option;
	} options[] = {
		{ filter->processes, CONTENT_THREADS, "--process" },
		{ filter->threads, CONTENT_THREADS, "--thread" },
		{ filter->marks, CONTENT_MARKS, "--mark" },
		{ filter->some_cpus, CONTENT_CPUS, "--cpu" },
		{ filter->from || filter->to, CONTENT_TIMES, "--time" },
		{ filter->kernel_waits, CONTENT_WAITS, "--kernel-waits" },
		{ filter->charge.to, CONTENT_STACKS, "--charge-to" },
		{ filter->charge.to == CHARGE_MANAGED, CONTENT_MANAGED_FRAMES,
		  "--charge-to managed" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
		if (options[i].given)
			demands->needed[options[i].content] = options[i].option;
}

bool demands_check_plan(const struct demands *demands, const struct plan *plan, GError **error)
{
	for (enum content content = 0; content < CONTENT_COUNT; content++)
		if (demands->needed[content] && !plan_may_give(plan, content))
			return fail_usage(error, "%s needs %s, which this run would not have; %s",
					  demands->needed[content], contents[content].name,
					  contents[content].remedy);
	return true;
}

/* What to say if the recordings lack the content, or NULL. The caller frees it. */
static char *complaint(const char *option, enum content content,
		       struct recording *const *recordings, unsigned count,
		       const struct filter *filter)
{
	const struct recording *lacking = NULL;

	for (unsigned i = 0; option && i < count; i++) {
		if (!recording_has(recordings[i], content, filter))
			lacking = lacking ?: recordings[i];
		else if (contents[content].incidental)
			return NULL;
	}
	return lacking ? g_strdup_printf("%s needs %s, which %s does not have; %s", option,
					 contents[content].name, lacking->path,
					 contents[content].remedy)
		       : NULL;
}

bool demands_check(const struct demands *demands, struct recording *const *recordings,
		   unsigned count, const struct filter *filter, GError **error)
{
	for (enum content content = 0; content < CONTENT_COUNT; content++) {
		g_autofree char *text =
			complaint(demands->needed[content], content, recordings, count, filter);

		if (text)
			return fail(error, "%s", text);
	}
	return true;
}

void demands_note(const struct demands *demands, struct recording *const *recordings,
		  unsigned count, const struct filter *filter)
{
	for (enum content content = 0; content < CONTENT_COUNT; content++) {
		g_autofree char *text =
			complaint(demands->needed[content] ?: demands->wanted[content], content,
				  recordings, count, filter);

		if (text)
			note_add(recordings[0], "options", "%s.", text);
	}
}
