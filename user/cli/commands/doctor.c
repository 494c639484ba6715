#include "cli/command.h"
#include "cli/hosts.h"
#include "doctor/checkup.h"
#include "selftest/self_test.h"
#include "show/findings.h"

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

static int test_pmu(bool testing, bool calibrating, enum format format, GError **error)
{
	g_auto(finding_list) findings = { 0 };
	bool passed = !testing || self_test(&findings);

	if (passed && calibrating)
		passed = calibrate(&findings, error);
	if (findings.count)
		findings_print(stdout, &findings, format);
	if (passed && calibrating && format == FORMAT_TEXT)
		puts("\nNew recordings on this machine use these figures; `sepctl resolve` applies them to old ones.");
	return passed ? 0 : ERROR_FAILED;
}

static int run(int argc, char **argv, GError **error)
{
	g_autofree char *format_name = NULL;
	gboolean testing = FALSE, calibrating = FALSE;
	const GOptionEntry entries[] = {
		{ "self-test", 0, 0, G_OPTION_ARG_NONE, &testing,
		  "Test the PMU with known loops; a pass makes precise sampling the default" },
		{ "calibrate", 0, 0, G_OPTION_ARG_NONE, &calibrating,
		  "Measure each event's skid, for its correction" },
		{ "format", 0, 0, G_OPTION_ARG_STRING, &format_name, "text, csv or json",
		  "FORMAT" },
		{ 0 },
	};
	g_autoptr(GOptionContext) options = command_options(&doctor_command, entries);
	g_auto(hosts_t) hosts = { 0 };
	enum format format;

	hosts_add_options(&hosts, options, argv);
	if (!command_parse(options, &argc, &argv, error) || !command_no_arguments(argv, error) ||
	    !format_parse(format_name, &format, error))
		return ERROR_USAGE;
	if (hosts.names)
		return hosts_pass_on(&hosts, 0, error);
	if (testing || calibrating)
		return test_pmu(testing, calibrating, format, error);
	return check_machine(format);
}

const struct command doctor_command = {
	.name = "doctor",
	.arguments = "",
	.summary = "Check that this machine can be profiled, and is quiet enough to measure on",
	.example = "sudo sepctl doctor",
	.run = run,
};
