#include "cli/call_options.h"
#include "cli/command.h"
#include "show/terminal.h"

enum { DEFAULT_ROWS = 40 };

static int run(int argc, char **argv, GError **error)
{
	g_auto(inputs_t) inputs = { 0 };
	g_auto(view_t) view = { 0 };
	g_auto(call_options_t) calls = { 0 };
	g_autoptr(GOptionContext) options = command_options(&report_command, NULL);

	view_add_options(&view, options);
	call_options_add(&calls, options);
	inputs_add_options(&inputs, options);
	if (!command_parse(options, &argc, &argv, error) ||
	    !view_complete(&view, DEFAULT_ROWS, error) ||
	    !call_options_complete(&calls, &view, error) ||
	    !inputs_open(&inputs, argv + 1,
			 calls.wanted ? call_options_needs(&calls) : view_needs(&view), error))
		return ERROR_FAILED;
	if (view.format == FORMAT_TEXT)
		terminal_page();
	if (calls.wanted)
		return call_options_print(&calls, &inputs, view.format, error) ? 0 : ERROR_FAILED;
	return view_print(&view, &inputs, stdout, error) ? 0 : ERROR_FAILED;
}

const struct command report_command = {
	"report",
	"[FILE...]",
	"Show where the samples fell, in recordings or a perf.data",
	"sepctl report --by function,line --module myapp",
	run,
};
