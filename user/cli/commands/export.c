#include <unistd.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/destination.h"
#include "cli/inputs.h"
#include "show/account.h"
#include "show/export/export.h"

enum { PPROF, FOLDED, FIREFOX, PERF_SCRIPT, CALLGRIND };

static const char *const names[] = {
	"pprof", "folded", "firefox", "perf-script", "callgrind", NULL
};
static exporter *const exporters[] = { export_pprof, export_folded, export_firefox,
				       export_perf_script, export_callgrind };

static int run(const struct command *command, int argc, char **argv, GError **error)
{
	g_auto(inputs_t) inputs = { 0 };
	g_auto(destination_t) destination = { 0 };
	const char *name = NULL;
	bool weights = false, short_names = false;
	const struct option_entry entries[] = {
		OPTION_TEXT("format", "FORMAT", &name,
			    "pprof, folded, firefox, perf-script or callgrind"),
		OPTION_FLAG("weights", &weights,
			    "Folded stacks: give events, microseconds or bytes, not samples"),
		OPTION_FLAG(
			"short-names", &short_names,
			"Folded stacks and Firefox: name functions as reports do, for a flame graph"),
		{ 0 },
	};
	g_autoptr(options_t) options = command_options(command, entries);
	int format;

	destination_add_options(&destination, options);
	inputs_add_sharing_options(&inputs, options);
	if (!command_parse(options, &argc, &argv, error))
		return ERROR_USAGE;
	if (!name)
		return fail_usage(
			error,
			"say which --format: pprof, folded, firefox, perf-script or callgrind");
	if (!text_to_choice(name, "--format", names, &format, error))
		return ERROR_USAGE;
	if (format == PPROF && !destination.path && isatty(STDOUT_FILENO))
		return fail_usage(error, "pprof's format is binary; name a file with -o");
	if (weights && format != FOLDED)
		return fail_usage(
			error,
			"--weights goes with --format folded; the others always have weights");
	if (short_names && format != FOLDED && format != FIREFOX)
		return fail_usage(error, "--short-names goes with --format folded or firefox");
	if (inputs.arguments && format != FIREFOX)
		return fail_usage(
			error,
			"--arguments goes with --format firefox; the others hold no command");

	unsigned needs = INPUTS_LINES | INPUTS_SHARED;

	if (format == FIREFOX || format == PERF_SCRIPT) {
		needs |= INPUTS_TIMED;
		inputs.demands.needed[CONTENT_TIMES] =
			format == FIREFOX ? "--format firefox" : "--format perf-script";
	}
	inputs.output = destination.path;
	if (!destination_open(&destination, error) || !inputs_open(&inputs, argv + 1, needs, error))
		return ERROR_FAILED;

	struct export_request request = { .profile = &inputs.profile,
					  .weights = weights,
					  .short_names = short_names };

	account_say_notes(&inputs.profile);
	return !exporters[format](&request, destination.stream, error) ||
	       !destination_finish(&destination, error);
}

const struct command export_command = {
	.name = "export",
	.arguments = "[FILE...]",
	.summary = "Write a recording in another tool's format",
	.example = "sepctl export --format pprof -o profile.pb.gz",
	.run = run,
};
