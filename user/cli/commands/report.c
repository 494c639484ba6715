#include "cli/command.h"
#include "cli/tui.h"
#include "cli/view.h"
#include "show/calls.h"
#include "show/header.h"
#include "show/live_bytes.h"
#include "show/text/terminal.h"

enum { DEFAULT_ROWS = 40 };
#define USUAL_LEAST_PERCENT 0.5

/* The options that show stacks: totals, trees, callers and call counts. */
struct call_options {
	/* As typed. */
	bool total, counts, no_inline, fold_recursion;
	const char *tree, *root, *callers, *callees, *least_percent, *depth;

	/* Set by call_options_complete. */
	bool wanted;
	struct call_view view;
};

static void call_options_add(struct call_options *options, struct options *parser)
{
	const struct option_entry entries[] = {
		OPTION_FLAG("total", &options->total,
			    "Each function's own time, and its time with all that it calls"),
		OPTION_FLAG("children", &options->total, NULL),
		OPTION_TEXT(
			"tree", "DIRECTION", &options->tree,
			"A call tree: top-down or bottom-up; with --by line, a row for each calling line"),
		OPTION_TEXT("callers", "FUNCTION", &options->callers,
			    "The lines that call a function and, past libraries, your own"),
		OPTION_TEXT("callees", "FUNCTION", &options->callees,
			    "What a function calls, line by line"),
		OPTION_FLAG("calls", &options->counts,
			    "The counts from record --count-calls or --estimate-calls"),
		OPTION_TEXT("root", "FUNCTION", &options->root, "Start the tree at a function"),
		OPTION_TEXT("min-percent", "PERCENT", &options->least_percent,
			    "Leave lighter rows out of the tree (0.5)"),
		OPTION_TEXT("depth", "N", &options->depth,
			    "Show this many levels of it, or of callers or callees"),
		OPTION_FLAG("fold-recursion", &options->fold_recursion,
			    "Merge each recursive call in the tree with the first"),
		OPTION_FLAG("no-inline", &options->no_inline,
			    "Count inlined functions as part of their callers"),
		{ 0 },
	};

	command_add_options(parser, "Call stacks (record with -g):", entries);
}

static bool choose_kind(struct call_options *options, GError **error)
{
	static const char *const directions[] = { "top-down", "bottom-up", NULL };
	struct call_view *view = &options->view;
	g_autofree char *function = g_strdup(options->callers ?: options->callees ?: options->root);
	int views = !!options->total + !!options->counts + !!options->tree + !!options->callers +
		    !!options->callees;
	int direction = 0;

	if (views > 1)
		return fail_usage(error,
				  "give one of --total, --tree, --callers, --callees and --calls");
	if (!options->tree && (options->root || options->least_percent || options->fold_recursion))
		return fail_usage(
			error,
			"--root, --min-percent and --fold-recursion shape a tree; add --tree top-down or --tree bottom-up");
	if (options->depth && !options->tree && !options->callers && !options->callees)
		return fail_usage(error, "--depth goes with --tree, --callers or --callees");
	if (!views && options->no_inline)
		return fail_usage(
			error,
			"--no-inline goes with --total, --tree, --callers, --callees or --calls");
	if (options->tree &&
	    !text_to_choice(options->tree, "--tree", directions, &direction, error))
		return false;
	options->wanted = views;
	view->function = function ? g_intern_string(g_strstrip(function)) : NULL;
	view->kind = options->tree	? VIEW_TOP_DOWN + direction
		     : options->callers ? VIEW_CALLERS
		     : options->callees ? VIEW_CALLEES
		     : options->counts	? VIEW_CALL_COUNTS
					: VIEW_TOTALS;
	return true;
}

/* After view_complete. */
static bool call_options_complete(struct call_options *options, const struct view *table,
				  GError **error)
{
	struct call_view *view = &options->view;
	uint64_t depth = 0;

	if (!choose_kind(options, error))
		return false;
	if (options->wanted && table->grouping.by_count)
		return fail_usage(error, "--by-count ranks a table, not a view of stacks");
	for (unsigned n = 0; options->wanted && n < table->grouping.key_count; n++) {
		enum key key = table->grouping.keys[n];

		view->by_line |= key == KEY_LINE;
		if (key != KEY_FUNCTION && key != KEY_MODULE && (key != KEY_LINE || options->total))
			return fail_usage(
				error,
				"this view of stacks cannot be grouped by %s; choose samples with a filter such as --thread",
				key_table[key].name);
	}
	if (options->depth &&
	    !text_to_number(options->depth, "--depth", !options->tree,
			    options->tree ? UINT32_MAX : MOST_NEIGHBOUR_DEPTH, &depth, error))
		return false;
	view->most_depth = depth;
	view->most_rows = options->tree && !table->limit_text ? 0 : table->limit;
	/* --limit 0 means every row here too. */
	view->least_percent = table->limit_text && !table->limit ? 0 : USUAL_LEAST_PERCENT;
	return !options->least_percent || text_to_percent(options->least_percent, "--min-percent",
							  0, 100, &view->least_percent, error);
}

static unsigned call_options_needs(const struct call_options *options)
{
	bool names_suffice =
		options->no_inline && !options->view.by_line && (options->total || options->tree);

	return names_suffice ? 0 : INPUTS_LINES | (options->callers ? INPUTS_OWN_CODE : 0);
}

static void call_options_demand(const struct call_options *options, struct demands *demands)
{
	if (options->counts)
		demands->needed[CONTENT_CALL_COUNTS] = "--calls";
	else if (options->wanted)
		demands->needed[CONTENT_STACKS] = options->tree	     ? "--tree"
						  : options->callers ? "--callers"
						  : options->callees ? "--callees"
								     : "--total";
}

static bool call_options_print(const struct call_options *options, const struct inputs *inputs,
			       enum format format, GError **error)
{
	g_auto(stacks_t) stacks;
	struct call_report report = { .profile = &inputs->profile,
				      .view = &options->view,
				      .stacks = &stacks };

	if (!stacks_init(&stacks, &inputs->profile,
			 &(struct stack_options){ .no_inlined = options->no_inline,
						  .find_own = options->callers,
						  .fold_recursion = options->fold_recursion },
			 error))
		return false;
	if (!call_view_build(&options->view, &stacks, &report.sections, error))
		return false;
	calls_print(stdout, &report, format);
	call_sections_free(&report.sections);
	return true;
}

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
	bool live_bytes = false, header = false, header_only = false, browse = false;
	enum key first_key;
	g_autoptr(options_t) options = command_options(command, NULL);

	command_add_option(options, NULL,
			   OPTION_FLAG("live-bytes", &live_bytes,
				       "Of a heap recording: show the bytes live over time"));
	command_add_option(
		options, NULL,
		OPTION_FLAG("header", &header, "First say where and how it was recorded"));
	command_add_option(options, NULL,
			   OPTION_FLAG("header-only", &header_only, "Say only that"));
	command_add_option(options, NULL,
			   OPTION_FLAG("tui", &browse, "Browse it on the screen of `sepctl top`"));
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
	if ((header || header_only) && view.format != FORMAT_TEXT)
		return fail_usage(error,
				  "a header is text; --format json has it under `recordings`");
	if (browse && (calls.wanted || live_bytes || header || header_only || view.format_name ||
		       view.limit_text || view.grouping.by_count))
		return fail_usage(error,
				  "--tui has views of its own; give it only filters and --by");
	if (browse)
		return !tui_parse_key(view.by, &first_key, error) ||
		       !tui_browse(&inputs, argv + 1, first_key, false, error);
	inputs.demands = view.demands;
	inputs.filter.call_counts = calls.counts;
	call_options_demand(&calls, &inputs.demands);
	if (live_bytes)
		inputs.demands.needed[CONTENT_ALLOCATIONS] = "--live-bytes";
	if (!inputs_open(&inputs, argv + 1,
			 calls.wanted ? call_options_needs(&calls)
				      : view_needs(&view) | INPUTS_FLAT,
			 error))
		return ERROR_FAILED;
	if (view.format == FORMAT_TEXT)
		terminal_page();
	if (header || header_only)
		header_print(stdout, &inputs.profile);
	if (header_only)
		return 0;
	if (calls.wanted) {
		view_set_idle_apart(&view, &inputs);
		return call_options_print(&calls, &inputs, view.format, error) ? 0 : ERROR_FAILED;
	}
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
