#include "cli/options/plan.h"

#include "base/text.h"
#include "cli/command.h"
#include "cli/options/events.h"
#include "store/call_counts.h"

enum { DEFAULT_FREQUENCY = 1000, HIGHEST_FREQUENCY = 100000, LARGEST_BUFFER = 1 << 30 };

static gboolean take_frequency(const char *option, const char *text, void *plan, GError **error)
{
	uint64_t frequency;

	if (!text_to_number(text, option, 1, HIGHEST_FREQUENCY, &frequency, error))
		return FALSE;
	((struct plan *)plan)->frequency = frequency;
	return TRUE;
}

static gboolean take_stacks(const char *option, const char *text, void *plan, GError **error)
{
	enum stack_mode *stacks = &((struct plan *)plan)->stacks;
	int choice = *stacks ?: STACKS_AUTO;

	if (text && !text_to_choice(text, option, stack_mode_names, &choice, error))
		return FALSE;
	*stacks = choice;
	return TRUE;
}

static gboolean take_counted(const char *option, const char *text, void *data, GError **error)
{
	struct plan *plan = data;
	g_autofree char *earlier =
		plan->counted_functions ? g_strjoinv(",", plan->counted_functions) : NULL;
	g_autofree char *all = g_strjoin(",", text, earlier, NULL);

	g_strfreev(plan->counted_functions);
	plan->counted_functions = text_split_list(all);
	return *plan->counted_functions || fail_usage(error, "%s needs a function's name", option);
}

static gboolean take_source(const char *option, const char *text, void *plan, GError **error)
{
	int choice;

	if (!text_to_choice(text, option, source_choice_names, &choice, error))
		return FALSE;
	((struct plan *)plan)->source = choice;
	return TRUE;
}

static gboolean take_buffer_size(const char *option, const char *text, void *plan, GError **error)
{
	uint64_t *size = &((struct plan *)plan)->buffer_size;

	return text_to_size(text, option, size, error) &&
	       ((*size >= 4096 && *size <= LARGEST_BUFFER) ||
		fail_usage(error, "%s must be from 4k to 1G", option));
}

static gboolean take_sample_bytes(const char *option, const char *text, void *plan, GError **error)
{
	uint64_t *bytes = &((struct plan *)plan)->heap_sample_bytes;

	return text_to_size(text, option, bytes, error) &&
	       ((*bytes && *bytes <= 1 << 30) ||
		fail_usage(error, "%s must be from 1 to 1G; 1M suits most programs", option));
}

static gboolean take_cpus(const char *option, const char *text, void *data, GError **error)
{
	struct plan *plan = data;

	plan->some_cpus = true;
	return cpus_parse(&plan->cpus, text, error);
}

static gboolean take_pids(const char *option, const char *text, void *data, GError **error)
{
	struct plan *plan = data;
	g_auto(GStrv) words = g_strsplit_set(text, ", \t\r\n", -1);

	for (char **word = words; *word; word++) {
		uint64_t pid = 0;

		if (**word && !text_to_number(*word, "a pid", 1, INT32_MAX, &pid, error))
			return FALSE;
		for_each(known, &plan->pids)
			pid = *known == pid ? 0 : pid;
		if (pid)
			array_push(&plan->pids, pid);
	}
	return plan->pids.count || fail_usage(error, "%s needs a pid", option);
}

static gboolean take_duration(const char *option, const char *text, void *plan, GError **error)
{
	uint64_t *duration = &((struct plan *)plan)->duration;

	return text_to_duration(text, option, duration, error) &&
	       (*duration || fail_usage(error, "%s must be more than 0", option));
}

static gboolean take_delay(const char *option, const char *text, void *plan, GError **error)
{
	return text_to_duration(text, option, &((struct plan *)plan)->delay, error);
}

static gboolean take_max_size(const char *option, const char *text, void *plan, GError **error)
{
	uint64_t *size = &((struct plan *)plan)->max_size;

	return text_to_size(text, option, size, error) &&
	       (*size >= 4096 || fail_usage(error, "%s must be 4k or more", option));
}

static gboolean take_switch(const char *option, const char *text, void *data, GError **error)
{
	struct plan *plan = data;

	plan->system_wide |= !strcmp(option, "-a") || g_str_has_suffix(option, "-all");
	plan->rolling |= g_str_has_suffix(option, "-rolling");
	plan->paused |= g_str_has_suffix(option, "-paused");
	plan->force |= g_str_has_suffix(option, "-force");
	plan->off_cpu |= g_str_has_suffix(option, "-off-cpu");
	plan->as_root |= g_str_has_suffix(option, "-as-root");
	plan->no_jit |= g_str_has_suffix(option, "-no-jit");
	plan->jit_env |= g_str_has_suffix(option, "-jit-env");
	plan->itt |= g_str_has_suffix(option, "-itt");
	plan->java_agent |= g_str_has_suffix(option, "-java-agent");
	plan->quiet_machine |= g_str_has_suffix(option, "-quiet-machine");
	plan->imprecise |= g_str_has_suffix(option, "-no-precise");
	plan->estimate_calls |= g_str_has_suffix(option, "-estimate-calls");
	return TRUE;
}

#define VALUE(callback) 0, G_OPTION_ARG_CALLBACK, callback
#define SWITCH(callback) G_OPTION_FLAG_NO_ARG, G_OPTION_ARG_CALLBACK, callback

void plan_add_sampling_options(struct plan *plan, GOptionContext *options)
{
	static const GOptionEntry entries[] = {
		{ "frequency", 'F', VALUE(take_frequency), "Samples a second on each CPU (1000)",
		  "HZ" },
		{ "call-stacks", 'g', SWITCH(take_stacks), "Record call stacks" },
		{ "stacks", 0, VALUE(take_stacks),
		  "The same, by a chosen method: auto, fp, dwarf or lbr", "METHOD" },
		{ "count-calls", 0, VALUE(take_counted),
		  "Count every call of these functions, at about 10 microseconds each",
		  "NAME[@FILE],..." },
		{ "estimate-calls", 0, SWITCH(take_switch),
		  "Estimate the calls of all functions from branch records" },
		{ "off-cpu", 0, SWITCH(take_switch), "Record waits too, with stacks" },
		{ "source", 0, VALUE(take_source), "auto, driver, perf or timer", "SOURCE" },
		{ "no-precise", 0, SWITCH(take_switch),
		  "Use PEBS or IBS only for events with :p, and no branch records" },
		{ "buffer-size", 0, VALUE(take_buffer_size), "The size of each CPU's buffer",
		  "BYTES" },
		{ "as-root", 0, SWITCH(take_switch), "Under sudo, run the command as root too" },
		{ "no-jit", 0, SWITCH(take_switch),
		  "Leave .NET, Java, Node and Python alone, and their code unnamed" },
		{ "jit-env", 0, SWITCH(take_switch),
		  "Put settings for Node, .NET and Python in the command's environment, which it can see" },
		{ "java-agent", 0, SWITCH(take_switch),
		  "Give lines to Java that a script starts; not for Java in a sandbox" },
		{ "itt", 0, SWITCH(take_switch),
		  "Follow the command's ITT tasks and pauses, at two calls to sepctl a task" },
		{ "quiet-machine", 0, SWITCH(take_switch),
		  "Fix the clock speed and idle states meanwhile; see `sepctl doctor`" },
		{ 0 },
	};

	plan_add_event_options(plan, options);
	command_add_options(options, "sampling", "What to sample:", entries, plan);
}

static void add_output_options(struct plan *plan, GOptionContext *options)
{
	const GOptionEntry entries[] = {
		{ "output", 'o', 0, G_OPTION_ARG_FILENAME, &plan->output,
		  "The recording (the next rNNN.sep)", "FILE" },
		{ "force", 0, SWITCH(take_switch), "Replace that file if it exists" },
		{ "duration", 'd', VALUE(take_duration), "Stop sampling after this long",
		  "SECONDS" },
		{ "paused", 0, SWITCH(take_switch), "Wait for `sepctl resume`" },
		{ 0 },
	};

	command_add_options(options, "recording", "The recording:", entries, plan);
}

void plan_add_scope_options(struct plan *plan, GOptionContext *options)
{
	const GOptionEntry entries[] = {
		{ "delay", 0, VALUE(take_delay), "Begin sampling after this long", "SECONDS" },
		{ "max-size", 0, VALUE(take_max_size),
		  "Stop sampling when the recording is this large", "BYTES" },
		{ "rolling", 0, SWITCH(take_switch),
		  "At that size, drop the oldest samples and go on" },
		{ "all", 'a', SWITCH(take_switch), "Sample the whole system" },
		{ "pid", 'p', VALUE(take_pids), "Sample these processes and their descendants",
		  "PID,..." },
		{ "cpus", 'C', VALUE(take_cpus), "Sample only on these CPUs", "0-3,8" },
		{ 0 },
	};

	command_add_options(options, "scope", "Where:", entries, plan);
	add_output_options(plan, options);
}

void plan_add_heap_options(struct plan *plan, GOptionContext *options)
{
	static const GOptionEntry entries[] = {
		{ "sample", 0, VALUE(take_sample_bytes),
		  "Estimate, from one sample in about this many bytes allocated", "BYTES" },
		{ "as-root", 0, SWITCH(take_switch), "Under sudo, run the command as root too" },
		{ 0 },
	};

	command_add_options(options, "sampling", "What to record:", entries, plan);
	add_output_options(plan, options);
}

void plan_add_live_options(struct plan *plan, GOptionContext *options)
{
	static const GOptionEntry entries[] = {
		{ "pid", 'p', VALUE(take_pids), "Only these processes and their descendants",
		  "PID,..." },
		{ "cpus", 'C', VALUE(take_cpus), "Only these CPUs", "0-3,8" },
		{ "interval", 'd', VALUE(take_duration), "Sample this long for each update (2)",
		  "SECONDS" },
		{ 0 },
	};

	command_add_options(options, "scope", "Where:", entries, plan);
}

void plan_add_counting_options(struct plan *plan, GOptionContext *options)
{
	static const GOptionEntry entries[] = {
		{ "all", 'a', SWITCH(take_switch), "Count the whole system" },
		{ "pid", 'p', VALUE(take_pids), "Count these processes and their descendants",
		  "PID,..." },
		{ "cpus", 'C', VALUE(take_cpus), "Count only on these CPUs", "0-3,8" },
		{ "duration", 'd', VALUE(take_duration), "Stop counting after this long",
		  "SECONDS" },
		{ "source", 0, VALUE(take_source), "auto, driver or perf", "SOURCE" },
		{ "as-root", 0, SWITCH(take_switch), "Under sudo, run the command as root too" },
		{ 0 },
	};

	plan_add_event_options(plan, options);
	command_add_options(options, "scope", "Where and how:", entries, plan);
}

bool plan_complete_for_hosts(struct plan *plan, GError **error)
{
	g_clear_pointer(&plan->event_names, g_free);
	g_clear_pointer(&plan->preset, g_free);
	g_clear_pointer(&plan->event_files, g_free);
	return plan_complete(plan, error);
}

bool plan_complete(struct plan *plan, GError **error)
{
	if (plan->system_wide && plan->pids.count)
		return fail_usage(error,
				  "-a samples every process and -p only some; give one of them");
	if (!g_strcmp0(plan->output, "-"))
		return fail_usage(error,
				  "a recording cannot go to standard output; give -o a file");
	if (plan->heap) {
		plan->stacks = STACKS_DWARF;
		return true;
	}
	if (plan->off_cpu && !plan->stacks)
		plan->stacks = STACKS_AUTO;
	if (plan->rolling && !plan->max_size)
		return fail_usage(error, "--rolling needs a --max-size to keep within");
	plan->frequency = plan->frequency ?: DEFAULT_FREQUENCY;
	if (plan->counting && plan->source == SOURCE_TIMER)
		return fail_usage(error, "the timer only samples; leave out --source");
	if (!plan_choose_events(plan, error))
		return false;
	if (!plan->estimate_calls)
		return true;
	if (plan->stacks == STACKS_LBR)
		return fail_usage(
			error,
			"--estimate-calls and --stacks lbr both need the branch records; use -g instead");
	plan->default_events = false;
	for_each(event, &plan->events)
		if (counts_all_branches(event->name))
			return true;
	return event_list_parse(&plan->events, "branches:u", error);
}
