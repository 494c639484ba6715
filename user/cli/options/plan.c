#include "cli/options/plan.h"

#include "base/text.h"
#include "events/preset.h"
#include "machine/perf.h"
#include "resolve/resolve.h"
#include "store/recording.h"

enum { DEFAULT_FREQUENCY = 1000, HIGHEST_FREQUENCY = 100000, LARGEST_BUFFER = 1 << 30 };

static bool take_frequency(const char *option, const char *text, void *plan, GError **error)
{
	uint64_t frequency = MIN(perf_highest_rate(), HIGHEST_FREQUENCY);

	if (strcmp(text, "max") &&
	    !text_to_number(text, option, 1, HIGHEST_FREQUENCY, &frequency, error))
		return false;
	((struct plan *)plan)->frequency = frequency;
	return true;
}

static bool take_stacks(const char *option, const char *text, void *data, GError **error)
{
	enum stack_mode *stacks = data;
	int choice = *stacks ?: STACKS_AUTO;

	if (text && !text_to_choice(text, option, stack_mode_names, &choice, error))
		return false;
	*stacks = choice;
	return true;
}

static bool take_counted(const char *option, const char *text, void *data, GError **error)
{
	struct plan *plan = data;
	g_autofree char *earlier =
		plan->counted_functions ? g_strjoinv(",", plan->counted_functions) : NULL;
	g_autofree char *all = g_strjoin(",", text, earlier, NULL);

	g_strfreev(plan->counted_functions);
	plan->counted_functions = text_split_list(all);
	return *plan->counted_functions || fail_usage(error, "%s needs a function's name", option);
}

static bool take_source(const char *option, const char *text, void *plan, GError **error)
{
	int choice;

	if (!text_to_choice(text, option, source_choice_names, &choice, error))
		return false;
	((struct plan *)plan)->source = choice;
	return true;
}

static bool take_buffer_size(const char *option, const char *text, void *data, GError **error)
{
	uint64_t *size = data;

	return text_to_size(text, option, size, error) &&
	       ((*size >= 4096 && *size <= LARGEST_BUFFER) ||
		fail_usage(error, "%s must be from 4k to 1G", option));
}

static bool take_sample_bytes(const char *option, const char *text, void *data, GError **error)
{
	uint64_t *bytes = data;

	return text_to_size(text, option, bytes, error) &&
	       ((*bytes && *bytes <= 1 << 30) ||
		fail_usage(error, "%s must be from 1 to 1G; 1M suits most programs", option));
}

static bool take_cpus(const char *option, const char *text, void *data, GError **error)
{
	struct plan *plan = data;

	plan->some_cpus = true;
	return cpus_parse(&plan->cpus, text, error);
}

static bool take_pids(const char *option, const char *text, void *data, GError **error)
{
	pid_list *pids = data;
	g_auto(GStrv) words = g_strsplit_set(text, ", \t\r\n", -1);

	for (char **word = words; *word; word++) {
		uint64_t pid = 0;

		if (**word && !text_to_number(*word, "a pid", 1, INT32_MAX, &pid, error))
			return false;
		for_each(known, pids)
			pid = *known == pid ? 0 : pid;
		if (pid)
			array_push(pids, pid);
	}
	return pids->count || fail_usage(error, "%s needs a pid", option);
}

static bool take_duration(const char *option, const char *text, void *data, GError **error)
{
	uint64_t *duration = data;

	return text_to_duration(text, option, duration, error) &&
	       (*duration || fail_usage(error, "%s must be more than 0", option));
}

void plan_warn_of_seconds(const char *option, const char *text)
{
	if (g_ascii_string_to_unsigned(text, 10, 100, UINT64_MAX, NULL, NULL))
		say("%s %s is in seconds; for milliseconds, as in perf, write %sms", option, text,
		    text);
}

static bool take_delay(const char *option, const char *text, void *delay, GError **error)
{
	plan_warn_of_seconds(option, text);
	return text_to_duration(text, option, delay, error);
}

static bool take_max_size(const char *option, const char *text, void *data, GError **error)
{
	uint64_t *size = data;

	return text_to_size(text, option, size, error) &&
	       (*size >= 4096 || fail_usage(error, "%s must be 4k or more", option));
}

static bool take_events(const char *option, const char *text, void *data, GError **error)
{
	struct plan *plan = data;
	g_autofree char *earlier = plan->event_names;

	plan->event_names = g_strconcat(earlier ?: "", ",", text, NULL);
	return true;
}

static bool take_work(const char *option, const char *text, void *data, GError **error)
{
	struct plan *plan = data;
	g_autoptr(GError) problem = NULL;

	g_clear_pointer(&plan->work_pattern, g_regex_unref);
	plan->work_pattern = g_regex_new(text, G_REGEX_RAW, 0, &problem);
	plan->reads_output = true;
	if (problem)
		return fail_usage(error, "%s: %s", option, problem->message);
	return g_regex_get_capture_count(plan->work_pattern) == 1 ||
	       fail_usage(error, "%s needs one group around the number, as in '([0-9]+) items'",
			  option);
}

void plan_add_work_option(struct plan *plan, struct options *options)
{
	command_add_option(
		options, NULL,
		OPTION_CALL("work", "REGEX", take_work, plan,
			    "Its group, in the command's output, is the work that a run did"));
}

static void add_event_options(struct plan *plan, struct options *options)
{
	const struct option_entry entries[] = {
		OPTION_CALL("events", "EVENT,...", take_events, plan,
			    "Each is NAME[:u][:k][:p][:sa=PERIOD]; `sepctl events` lists the names",
			    .letter = 'e'),
		OPTION_TEXT("preset", "NAME[:u]", &plan->preset,
			    "An analysis: hotspots, topdown, branches, cache or memory"),
		OPTION_TEXT("event-files", "DIRECTORY", &plan->event_files,
			    "Take more names from Intel's or the kernel's JSON files"),
		{ 0 },
	};

	command_add_options(options, "Which events:", entries);
}

static void add_rights_option(struct plan *plan, struct options *options)
{
	command_add_option(
		options, NULL,
		OPTION_FLAG("as-root", &plan->as_root, "Under sudo, run the command as root too"));
}

static void add_target_options(struct plan *plan, struct options *options, const char *title)
{
	const struct option_entry entries[] = {
		OPTION_CALL("pid", "PID,...", take_pids, &plan->pids,
			    "Only these processes and their descendants", .letter = 'p'),
		OPTION_CALL("tid", "TID,...", take_pids, &plan->tids, "Only these threads",
			    .letter = 't'),
		OPTION_TEXT("user", "NAME", &plan->user,
			    plan->counting ? NULL : "Only this user's processes", .letter = 'u'),
		OPTION_TEXT("cgroup", "PATH", &plan->cgroup,
			    "Only this cgroup, such as a container's, and those below it",
			    .letter = 'G'),
		OPTION_CALL("cpus", "0-3,8", take_cpus, plan, "Only these CPUs", .letter = 'C'),
		{ 0 },
	};

	command_add_options(options, title, entries);
}

void plan_add_sampling_options(struct plan *plan, struct options *options)
{
	const struct option_entry entries[] = {
		OPTION_CALL("frequency", "HZ", take_frequency, plan,
			    "Samples a second on each CPU, or max (1000)", .letter = 'F'),
		OPTION_NUMBER(
			"period", &plan->period, 1, LONGEST_PERIOD,
			"Instead, one sample in this many events, or nanoseconds of the timer",
			.letter = 'c'),
		OPTION_CALL("call-stacks", NULL, take_stacks, &plan->stacks, "Record call stacks",
			    .letter = 'g'),
		OPTION_CALL("stacks", "METHOD", take_stacks, &plan->stacks,
			    "The same, by a chosen method: auto, fp, dwarf or lbr"),
		OPTION_CALL("count-calls", "NAME[@FILE],...", take_counted, plan,
			    "Count every call of these functions, at about 10 microseconds each"),
		OPTION_FLAG("estimate-calls", &plan->estimate_calls,
			    "Estimate the calls of all functions from branch records"),
		OPTION_FLAG("off-cpu", &plan->off_cpu, "Record waits too, with stacks"),
		OPTION_CALL("source", "SOURCE", take_source, plan, "auto, driver, perf or timer"),
		OPTION_FLAG("no-precise", &plan->imprecise,
			    "Use PEBS or IBS only for events with :p, and no branch records"),
		OPTION_CALL("buffer-size", "BYTES", take_buffer_size, &plan->buffer_size,
			    "The size of each CPU's buffer"),
		OPTION_FLAG("no-jit", &plan->no_jit,
			    "Leave .NET, Java, Node and Python alone, and their code unnamed"),
		OPTION_FLAG(
			"jit-env", &plan->jit_env,
			"Put settings for Node, .NET and Python in the command's environment, which it can see"),
		OPTION_FLAG("java-agent", &plan->java_agent,
			    "Give lines to Java that a script starts; not for Java in a sandbox"),
		OPTION_FLAG(
			"itt", &plan->itt,
			"Follow the command's ITT tasks and pauses, at two calls to sepctl a task"),
		OPTION_FLAG("quiet-machine", &plan->quiet_machine,
			    "Fix the clock speed and idle states meanwhile; see `sepctl doctor`"),
		{ 0 },
	};

	add_event_options(plan, options);
	command_add_options(options, "What to sample:", entries);
	add_rights_option(plan, options);
}

static void add_output_options(struct plan *plan, struct options *options)
{
	const struct option_entry entries[] = {
		OPTION_TEXT("output", "FILE", &plan->output, "The recording (the next rNNN.sep)",
			    .letter = 'o', .local = true),
		OPTION_FLAG("force", &plan->force, "Replace that file if it exists"),
		OPTION_CALL("duration", "SECONDS", take_duration, &plan->duration,
			    "Stop sampling after this long", .letter = 'd'),
		OPTION_FLAG("paused", &plan->paused, "Wait for `sepctl resume`"),
		{ 0 },
	};

	command_add_options(options, "The recording:", entries);
}

void plan_add_scope_options(struct plan *plan, struct options *options)
{
	const struct option_entry entries[] = {
		OPTION_CALL("delay", "SECONDS", take_delay, &plan->delay,
			    "Begin sampling after this long"),
		OPTION_CALL("max-size", "BYTES", take_max_size, &plan->max_size,
			    "Stop sampling when the recording is this large"),
		OPTION_FLAG("rolling", &plan->rolling,
			    "At that size, drop the oldest samples and go on"),
		OPTION_FLAG("all", &plan->system_wide, "Sample the whole system", .letter = 'a'),
		{ 0 },
	};

	add_target_options(plan, options, "Where:");
	command_add_options(options, "Where:", entries);
	add_output_options(plan, options);
}

void plan_add_heap_options(struct plan *plan, struct options *options)
{
	command_add_option(
		options, "What to record:",
		OPTION_CALL("sample", "BYTES", take_sample_bytes, &plan->heap_sample_bytes,
			    "Estimate, from one sample in about this many bytes allocated"));
	add_rights_option(plan, options);
	add_output_options(plan, options);
}

void plan_add_live_options(struct plan *plan, struct options *options)
{
	add_target_options(plan, options, "Where:");
	command_add_option(options, "Where:",
			   OPTION_CALL("interval", "SECONDS", take_duration, &plan->duration,
				       "Sample this long for each update (2)", .letter = 'd'));
}

void plan_add_counting_options(struct plan *plan, struct options *options)
{
	const struct option_entry entries[] = {
		OPTION_FLAG("all", &plan->system_wide, "Count the whole system", .letter = 'a'),
		OPTION_CALL("duration", "SECONDS", take_duration, &plan->duration,
			    "Stop counting after this long", .letter = 'd'),
		OPTION_CALL("source", "SOURCE", take_source, plan, "auto, driver or perf"),
		{ 0 },
	};

	add_event_options(plan, options);
	command_add_option(options, "Which events:",
			   OPTION_FLAG("detailed", &plan->detailed,
				       "Add loads and their misses, in L1 and the last cache"));
	add_target_options(plan, options, "Where and how:");
	command_add_options(options, "Where and how:", entries);
	add_rights_option(plan, options);
}

static bool add_preset(struct plan *plan, struct event_catalogue *catalogue, GError **error)
{
	struct preset preset;

	if (!preset_add_events(plan->preset, catalogue, &plan->events, &preset, error))
		return false;
	plan->data_addresses |= preset.data_addresses;
	plan->default_events |= preset.timer_will_do && !plan->event_names;
	return !preset.data_addresses || !plan->counting ||
	       fail_usage(error, "--preset %s needs samples; use `sepctl record`", preset.name);
}

/* Topdown's register holds shares of the slots, so those must be counted beside it. */
static bool add_slots(event_list *events, struct event_catalogue *catalogue, GError **error)
{
	const struct event *metric = NULL;

	for_each(event, events) {
		if (event->on[0].code == SLOTS_CODE)
			return true;
		metric = code_is_metric(event->on[0].code) ? event : metric;
	}
	return !metric || event_list_parse_from(catalogue, events,
						!metric->kernel ? "slots:u"
						: !metric->user ? "slots:k"
								: "slots",
						error);
}

static const char *default_names(const struct plan *plan)
{
	if (!plan->counting)
		return "cycles";
	return plan->system_wide
		       ? "cpu-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses"
		       : "task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";
}

/* After parsing, since the names depend on other options. With none, takes the default ones. */
static bool choose_events(struct plan *plan, GError **error)
{
	g_auto(event_catalogue_t) catalogue = { .counting = plan->counting,
						.directory = plan->event_files };

	if ((plan->event_files && !event_files_read(&catalogue, error)) ||
	    (plan->event_names &&
	     !event_list_parse_from(&catalogue, &plan->events, plan->event_names, error)) ||
	    (plan->preset && !add_preset(plan, &catalogue, error)))
		return false;
	if (!plan->events.count) {
		plan->default_events = true;
		if (!event_list_parse_from(&catalogue, &plan->events, default_names(plan), error))
			return false;
	}
	if (plan->detailed &&
	    !event_list_parse_from(
		    &catalogue, &plan->events,
		    "l1-dcache-loads,l1-dcache-load-misses,llc-loads,llc-load-misses", error))
		return false;
	for_each(event, &plan->events) {
		event->period = event->period ?: plan->period;
		if (!event->period && !plan->frequency && event_is_tracepoint(event))
			event->period = 1;
		plan->data_addresses |= event->precise && g_str_has_prefix(event->name, "mem-");
		if (!plan->counting && !event->pmu && code_is_metric(event->on[0].code))
			return fail_usage(error,
					  "%s can be counted but not sampled; use `sepctl stat`",
					  event->name);
	}
	return add_slots(&plan->events, &catalogue, error);
}

bool plan_complete_for_hosts(struct plan *plan, GError **error)
{
	g_clear_pointer(&plan->event_names, g_free);
	plan->preset = plan->event_files = NULL;
	return plan_complete(plan, error);
}

static bool check_targets(struct plan *plan, GError **error)
{
	if (plan->system_wide && plan->pids.count)
		return fail_usage(error,
				  "-a samples every process and -p only some; give one of them");
	if ((plan->user && !*plan->user) || (plan->cgroup && !*plan->cgroup))
		return fail_usage(error, "-u and -G need a name");
	if (plan->user && plan->counting)
		return fail_usage(
			error,
			"counts cannot be told apart by user; use -G or -p, or `sepctl record -u`");
	plan->system_wide |= plan->user || plan->cgroup;
	return plan->system_wide + !!plan->pids.count + !!plan->tids.count <= 1 ||
	       fail_usage(
		       error,
		       "-p and -t each say alone what is watched; leave out the others of -a, -p, -t, -u and -G");
}

bool plan_complete(struct plan *plan, GError **error)
{
	if (!check_targets(plan, error))
		return false;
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
	if (plan->frequency && plan->period)
		return fail_usage(error, "-F gives a rate and -c a period; give one of them");
	if (plan->counting && plan->source == SOURCE_TIMER)
		return fail_usage(error, "the timer only samples; leave out --source");
	if (!choose_events(plan, error))
		return false;
	plan->frequency = plan->frequency ?: DEFAULT_FREQUENCY;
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

bool name_collected(void *search, struct recording *recording, const int *module_files,
		    GError **error)
{
	struct resolve_options options = { .parts = RESOLVE_ALL, .module_files = module_files };

	/* Instructions say little about allocation, and would be a third of what sampling costs. */
	if (recording->info.heap_sample_bytes)
		options.parts &= ~RESOLVE_CODE;
	if (search)
		options.search = *(const struct search_paths *)search;
	return resolve_recording(recording, &options, error);
}

void announce_source(void *unused, struct recording *recording)
{
	for_each(note, &recording->info.notes)
		if (!strcmp(note->topic, "source") || !strcmp(note->topic, "rights"))
			say("%s", note->text);
}
