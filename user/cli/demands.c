#include "cli/demands.h"

#include "profile/keys.h"
#include "profile/benchmarks.h"
#include "profile/charge.h"
#include "profile/filter.h"
#include "profile/frames.h"
#include "profile/kernel_entries.h"
#include "profile/own.h"
#include "store/command_line.h"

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

static bool run_has(const struct run *run, enum content content, const struct filter *filter)
{
	const struct recording *recording = run->recording;

	switch (content) {
	case CONTENT_STACKS:
		/* Call counts bring callers of their own. */
		return recording->info.stacks ||
		       (run_has_stacks(run) && !event_type_of_kind(recording, KIND_CALLS));
	case CONTENT_WAITS:
		return event_type_of_kind(recording, KIND_WALL_CLOCK);
	case CONTENT_SYSTEM_CALLS:
		return event_type_of_kind(recording, KIND_WALL_CLOCK) ||
		       has_kernel_names(recording);
	case CONTENT_ALLOCATIONS:
		return recording->info.source == RUN_HEAP;
	case CONTENT_CALL_COUNTS:
		return event_type_of_kind(recording, KIND_CALLS);
	case CONTENT_CPUS:
		return hits_have_cpus(recording);
	case CONTENT_THREADS:
		return !recording->info.no_tid;
	case CONTENT_TIMES:
		return !recording->info.no_time;
	case CONTENT_HOST:
		return *recording->info.host;
	case CONTENT_CORE_TYPES:
		return *run_core_name(&recording->info, 0);
	case CONTENT_DATA_ADDRESSES:
		return has_data_addresses(recording);
	case CONTENT_MEMORY_LEVELS:
		return has_data_addresses(recording) || has_memory_accesses(recording);
	case CONTENT_MARKS:
		return hits_have_marks(recording);
	case CONTENT_BENCHMARKS:
		return has_benchmarks(recording);
	case CONTENT_JIT_CODE:
		return has_jit_code(recording);
	case CONTENT_MANAGED_FRAMES:
		return charge_finds_own_code(run, &filter->charge);
	case CONTENT_ARGUMENTS:
		return !command_lacks_arguments(recording_command(recording));
	case CONTENT_ANY:
	case CONTENT_COUNT:
		break;
	}
	return true;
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
	case CONTENT_BENCHMARKS:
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
	[CONTENT_BENCHMARKS] = { .name = "the results of a benchmark harness",
				 .remedy = "record one with --benchmarks",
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

void demands_add_key(struct demands *demands, enum key key)
{
	g_autofree char *option = g_strconcat("--by ", key_table[key].name, NULL);
	const char **askers = key_table[key].works_without ? demands->wanted : demands->needed;

	for (size_t i = 0; i < G_N_ELEMENTS(key_table[key].needs); i++)
		askers[key_table[key].needs[i]] = g_intern_string(option);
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
		{ filter->benchmarks, CONTENT_BENCHMARKS, "--benchmark" },
		{ filter->some_cpus, CONTENT_CPUS, "--cpu" },
		{ filter->from || filter->to, CONTENT_TIMES, "--time" },
		{ filter->kernel_waits, CONTENT_WAITS, "--kernel-waits" },
		{ filter->idle, CONTENT_WAITS, "--idle" },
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
static char *complaint(const char *option, enum content content, const struct profile *profile)
{
	const struct recording *lacking = NULL;

	for (unsigned i = 0; option && i < profile->runs.count; i++) {
		if (!run_has(&profile->runs.items[i], content, profile->filter))
			lacking = lacking ?: profile_recording(profile, i);
		else if (contents[content].incidental)
			return NULL;
	}
	return lacking ? g_strdup_printf("%s needs %s, which %s does not have; %s", option,
					 contents[content].name, lacking->path,
					 contents[content].remedy)
		       : NULL;
}

bool demands_check(const struct demands *demands, const struct profile *profile, GError **error)
{
	for (enum content content = 0; content < CONTENT_COUNT; content++) {
		g_autofree char *text = complaint(demands->needed[content], content, profile);

		if (text)
			return fail(error, "%s", text);
	}
	return true;
}

void demands_note(const struct demands *demands, struct profile *profile)
{
	profile->shows_stacks |= demands->needed[CONTENT_STACKS] || demands->wanted[CONTENT_STACKS];
	for (enum content content = 0; content < CONTENT_COUNT; content++) {
		g_autofree char *text = complaint(
			demands->needed[content] ?: demands->wanted[content], content, profile);

		if (text)
			note_list_add(&profile->notes, "options", "%s.", text);
	}
}

static bool check_events(const struct filter *filter, const struct profile *profile, GError **error)
{
	g_autoptr(GString) known = g_string_new(NULL);

	for (unsigned i = 0; i < profile->runs.count; i++) {
		for (uint32_t row = 1; row < profile_recording(profile, i)->event_types.count;
		     row++) {
			const char *name = recording_text(
				profile_recording(profile, i),
				profile_recording(profile, i)->event_types.items[row].name);

			if (patterns_match(filter->events, name))
				return true;
			if (!i)
				g_string_append_printf(known, "%s%s", row > 1 ? ", " : "", name);
		}
	}
	return fail(
		error,
		"--event %s: %s has no such event, only: %s\nRecord others with -e, waits with --off-cpu, and allocations with `sepctl heap`.",
		*filter->events, profile_recording(profile, 0)->path, known->str);
}

static void on_hit(void *found, const struct hit *hit)
{
	*(bool *)found = true;
}

/* If the samples cannot be read, the view itself will say so. */
static bool matches_any(const struct filter *filter, const struct profile *profile)
{
	bool found = false;

	for (unsigned i = 0; !found && i < profile->runs.count; i++)
		if (!run_visit(&profile->runs.items[i], filter, GRAIN_POINTS, on_hit, &found, NULL))
			return true;
	return found;
}

static void note_unused(const char *option, char *const *patterns, struct profile *profile)
{
	for (; patterns && *patterns; patterns++) {
		/* A list is there both whole and split. */
		bool used = strchr(*patterns, ',') && !strpbrk(*patterns, "(<");

		for (unsigned i = 0; !used && i < profile->runs.count; i++)
			used = own_pattern_is_used(profile_recording(profile, i), *patterns);
		if (!used)
			note_list_add(&profile->notes, "options",
				      "%s %s matches no module, source file or function.", option,
				      *patterns);
	}
}

bool filter_check(const struct filter *filter, struct profile *profile, GError **error)
{
	note_unused("--own", filter->charge.own, profile);
	note_unused("--system", filter->charge.system, profile);
	if (filter->events && !check_events(filter, profile, error))
		return false;
	if (!filter_narrows(filter) || matches_any(filter, profile))
		return true;

	const struct {
		const char *option;
		struct filter alone;
	} parts[] = {
		{ "--process", { .processes = filter->processes } },
		{ "--thread", { .threads = filter->threads } },
		{ "--module", { .modules = filter->modules } },
		{ "--function", { .functions = filter->functions } },
		{ "--mark", { .marks = filter->marks } },
		{ "--benchmark", { .benchmarks = filter->benchmarks } },
		{ "--event", { .events = filter->events } },
		{ "--cpu", { .some_cpus = filter->some_cpus, .cpus = filter->cpus } },
		{ "--idle only", { .idle = filter->idle } },
		{ "--time", { .from = filter->from, .to = filter->to } },
	};
	const char *culprit = NULL;

	for (size_t i = 0; !culprit && i < G_N_ELEMENTS(parts); i++) {
		struct filter alone = parts[i].alone;

		alone.raw = filter->raw;
		alone.kernel_waits = filter->kernel_waits;
		alone.call_counts = filter->call_counts;
		alone.charge = filter->charge;
		if (filter_narrows(&alone) && !matches_any(&alone, profile))
			culprit = parts[i].option;
	}
	profile->matches_nothing = true;
	note_list_add(&profile->notes, "filter", "No sample matches %s.",
		      culprit ?: "all the filters together");
	return true;
}
