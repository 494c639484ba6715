#include <signal.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/ending.h"
#include "cli/options/plan.h"
#include "cli/view.h"
#include "collect/harness/results.h"
#include "remote/hosts.h"
#include "remote/target.h"
#include "show/text/terminal.h"

/* Without a command to do the talking, say at once what is being sampled. */
static void announce(void *unused, struct recording *recording)
{
	announce_source(NULL, recording);
	if (isatty(STDERR_FILENO))
		say("sampling; Ctrl-C stops");
}

static int record_here(const struct plan *plan, struct inputs *inputs, unsigned needs,
		       GError **error)
{
	struct collector_hooks hooks = { .started = plan->command ? NULL : announce,
					 .name = name_collected,
					 .context = &inputs->search };
	struct outcome outcome;

	if (collector_run(plan, &hooks, &outcome, error))
		inputs_add(inputs, outcome.recording, needs);
	if (plan->command)
		ending_follow(outcome.status, outcome.signal);
	return outcome.status;
}

static void expect_benchmarks(struct plan *plan, bool asked)
{
	enum harness harness = harness_of_command(plan, asked);

	if ((harness || asked) && !plan->work_pattern)
		plan_expect_harness(plan, harness);
}

static int record_there(const struct hosts *hosts, const struct plan *plan, struct inputs *inputs,
			unsigned needs, GError **error)
{
	g_autoptr(GPtrArray) paths = g_ptr_array_new_null_terminated(0, g_free, TRUE);
	int status = hosts_record(hosts, plan, &inputs->search, paths, error);

	if (plan->command)
		ending_follow(status, status > 128 ? target_interrupted_by() : 0);
	if (paths->len)
		inputs_open(inputs, (char **)paths->pdata, needs, error);
	return status;
}

static int run(const struct command *command, int argc, char **argv, GError **error)
{
	g_auto(plan_t) plan = { .heap = command == &heap_command };
	struct view view = { 0 };
	g_auto(inputs_t) inputs = { 0 };
	g_auto(hosts_t) hosts = { 0 };
	bool quiet = false, benchmarks = false;
	const struct option_entry entries[] = {
		OPTION_FLAG("quiet", &quiet, "Print no hotspots", .letter = 'q'),
		OPTION_FLAG("arguments", &plan.keep_arguments,
			    "Keep the command's arguments in the recording"),
		{ 0 },
	};
	g_autoptr(options_t) options = command_options(command, entries);

	if (plan.heap) {
		plan_add_heap_options(&plan, options);
	} else {
		plan_add_sampling_options(&plan, options);
		plan_add_scope_options(&plan, options);
		plan_add_work_option(&plan, options);
		command_add_option(
			options, NULL,
			OPTION_FLAG(
				"benchmarks", &benchmarks,
				"The command runs a benchmark harness, though it does not look so"));
	}
	view_add_options(&view, options);
	search_paths_add_options(&inputs.search, options);
	if (!command_parse_with_hosts(options, &hosts, &argc, &argv, error) ||
	    !(hosts.names ? plan_complete_for_hosts : plan_complete)(&plan, error) ||
	    !view_complete(&view, SUMMARY_ROWS, error) ||
	    (!hosts.names && !demands_check_plan(&view.demands, &plan, error)) ||
	    !search_paths_check(&inputs.search, error))
		return ERROR_FAILED;
	if (argc == 1 && !plan_has_targets(&plan))
		return fail_usage(error, "nothing to record; give a command after --%s",
				  plan.heap ? "" : ", or -a, or -p PID");
	plan.command = argc > 1 ? argv + 1 : NULL;
	plan.command_output_to_stderr = view.format_name;
	if (plan.command && !plan.heap && !hosts.names)
		expect_benchmarks(&plan, benchmarks || view.demands.needed[CONTENT_BENCHMARKS]);

	int status = hosts.names ? record_there(&hosts, &plan, &inputs, view_needs(&view), error)
				 : record_here(&plan, &inputs, view_needs(&view), error);

	if (!inputs.recordings.count || *error)
		return status ?: ERROR_FAILED;
	/* Standard output is the command's, so that `sepctl record -- gzip <a >b` stays right. */
	terminal_use(view.format_name ? STDOUT_FILENO : STDERR_FILENO);
	if (quiet && !hosts.names)
		announce_source(NULL, inputs.recordings.items[0]);
	else if (!quiet)
		view_print(&view, &inputs, view.format_name ? stdout : stderr, error);
	return status;
}

const struct command record_command = {
	.name = "record",
	.arguments = "[--] COMMAND...",
	.summary = "Sample a command and its descendants, and print the hotspots",
	.example = "sepctl record -g -- ./benchmark --size 100",
	.runs_program = true,
	.run = run,
};

const struct command heap_command = {
	.name = "heap",
	.arguments = "[--] COMMAND...",
	.summary = "Record where a command and its descendants allocate memory",
	.example = "sepctl heap -- ./benchmark --size 100 && sepctl report --event peak --by stack",
	.runs_program = true,
	.run = run,
};
