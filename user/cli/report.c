#include "cli/command.h"
#include "cli/view.h"
#include "show/terminal.h"

enum { DEFAULT_ROWS = 40 };

static int run(int argc, char **argv, GError **error)
{
	g_auto(inputs_t) inputs = { 0 };
	g_auto(view_t) view = { 0 };
	g_autoptr(GOptionContext) options = command_options(&report_command, NULL);

	view_add_options(&view, options);
	inputs_add_options(&inputs, options);
	if (!command_parse(options, &argc, &argv, error) ||
	    !view_complete(&view, DEFAULT_ROWS, error) ||
	    !inputs_open(&inputs, argv + 1, view_needs(&view), error))
		return ERROR_FAILED;
	if (view.format == FORMAT_TEXT)
		terminal_page();
	return view_print(&view, &inputs, stdout, error) ? 0 : ERROR_FAILED;
}

const struct command report_command = {
	"report",
	"[FILE...]",
	"Show where the samples fell, in recordings or a perf.data",
	"sepctl report --by function,line --module myapp",
	run,
};
