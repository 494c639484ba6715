#include "cli/command.h"
#include "cli/options/calls.h"
#include "show/live_bytes.h"
#include "show/text/terminal.h"

enum { DEFAULT_ROWS = 40 };

static bool print_live_bytes(const struct view *view, const struct inputs *inputs, GError **error)
{
	enum { MOST_INTERVALS = 10000 };

	live_intervals intervals = { 0 };

	if (inputs->recordings.count > 1)
		return fail_usage(error, "--live-bytes takes one recording");

	bool found = live_bytes_find(inputs->profile.runs.items, &inputs->filter,
				     MIN(view->limit ?: MOST_INTERVALS, MOST_INTERVALS), &intervals,
				     error);

	if (found)
		live_bytes_print(&intervals, &inputs->profile, view->format, stdout);
	array_free(&intervals);
	return found;
}

static int run(const struct command *command, int argc, char **argv, GError **error)
{
	g_auto(inputs_t) inputs = { 0 };
	struct view view = { 0 };
	struct call_options calls = { 0 };
	bool live_bytes = false;
	g_autoptr(options_t) options = command_options(command, NULL);

	command_add_option(options, NULL,
			   OPTION_FLAG("live-bytes", &live_bytes,
				       "Of a heap recording: show the bytes live over time"));
	view_add_options(&view, options);
	call_options_add(&calls, options);
	inputs_add_options(&inputs, options);
	if (!command_parse(options, &argc, &argv, error) ||
	    !view_complete(&view, DEFAULT_ROWS, error) ||
	    !call_options_complete(&calls, &view, error))
		return ERROR_USAGE;
	if (live_bytes &&
	    (calls.wanted || view.by || view.grouping.by_count || inputs.filter.events))
		return fail_usage(
			error,
			"--live-bytes is a view of its own, by time; narrow it with a filter such as --function");
	inputs.demands = view.demands;
	inputs.filter.call_counts = calls.counts;
	call_options_demand(&calls, &inputs.demands);
	if (live_bytes)
		inputs.demands.needed[CONTENT_ALLOCATIONS] = "--live-bytes";
	if (!inputs_open(&inputs, argv + 1,
			 calls.wanted ? call_options_needs(&calls) : view_needs(&view), error))
		return ERROR_FAILED;
	if (view.format == FORMAT_TEXT)
		terminal_page();
	if (calls.wanted)
		return call_options_print(&calls, &inputs, view.format, error) ? 0 : ERROR_FAILED;
	if (live_bytes)
		return print_live_bytes(&view, &inputs, error) ? 0 : ERROR_FAILED;
	return view_print(&view, &inputs, stdout, error) ? 0 : ERROR_FAILED;
}

const struct command report_command = {
	.name = "report",
	.arguments = "[FILE...]",
	.summary = "Show where the samples fell, in recordings or a perf.data",
	.example = "sepctl report --by function,line --module myapp",
	.run = run,
};
