#include "cli/command.h"
#include "show/findings.h"

extern const struct command doctor_command;

static int check_machine(enum format format)
{
	g_auto(finding_list) findings = { 0 };

	checkup_sampling(&findings);
	checkup_noise(&findings);
	findings_print(stdout, &findings, format);
	if (format == FORMAT_TEXT)
		puts("\n--quiet-machine sets the governor, turbo, C-states, ASLR and NUMA balancing\n"
		     "for one collection or bench, and puts them back.");
	for_each(finding, &findings)
		if (finding->health == HEALTH_PROBLEM)
			return ERROR_FAILED;
	return 0;
}

static int run(int argc, char **argv, GError **error)
{
	g_autofree char *format_name = NULL;
	const GOptionEntry entries[] = {
		{ "format", 0, 0, G_OPTION_ARG_STRING, &format_name, "text, csv or json",
		  "FORMAT" },
		{ 0 },
	};
	g_autoptr(GOptionContext) options = command_options(&doctor_command, entries);
	enum format format;

	if (!command_parse(options, &argc, &argv, error) ||
	    !format_parse(format_name, &format, error))
		return ERROR_USAGE;
	if (argc > 1)
		return fail_usage(error, "doctor takes no arguments, and was given '%s'", argv[1]);
	return check_machine(format);
}

const struct command doctor_command = {
	.name = "doctor",
	.arguments = "",
	.summary = "Check that this machine can be profiled, and is quiet enough to measure on",
	.example = "sudo sepctl doctor",
	.run = run,
};
