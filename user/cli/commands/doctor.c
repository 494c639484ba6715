#include "cli/command.h"
#include "doctor/checkup.h"
#include "remote/hosts.h"
#include "selftest/calibrate.h"
#include "selftest/self_test.h"
#include "show/text/format.h"
#include "show/text/terminal.h"

static const struct {
	const char *name;
	enum style style;
} healths[HEALTH_COUNT] = {
	[HEALTH_GOOD] = { "ok", STYLE_GOOD },
	[HEALTH_NOTE] = { "note", STYLE_DIM },
	[HEALTH_WARNING] = { "warning", STYLE_WARM },
	[HEALTH_PROBLEM] = { "problem", STYLE_HOT },
};

static void print_text(FILE *out, const finding_list *findings)
{
	for_each(finding, findings) {
		g_autofree char *text = text_printable(finding->text);

		fprintf(out, "%s%-8s%s %-15s %s\n", terminal_style(healths[finding->health].style),
			healths[finding->health].name, terminal_style(STYLE_PLAIN), finding->topic,
			text);
		if (finding->fix)
			fprintf(out, "%25s%s$ %s%s\n", "", terminal_style(STYLE_BOLD), finding->fix,
				terminal_style(STYLE_PLAIN));
	}
}

static void findings_print(FILE *out, const finding_list *findings, enum format format)
{
	json_t *checks = json_array();
	g_autoptr(json_t) all = json_pack("{so}", "checks", checks);

	for_each(finding, findings)
		json_array_append_new(checks,
				      json_pack("{ss ss so ss?}", "check", finding->topic, "status",
						healths[finding->health].name, "finding",
						json_text(finding->text), "fix", finding->fix));
	if (format == FORMAT_TEXT) {
		print_text(out, findings);
	} else if (format == FORMAT_CSV) {
		format_csv_rows(checks, true, out);
	} else {
		json_dumpf(all, out, JSON_ENSURE_ASCII | JSON_INDENT(1));
		fputc('\n', out);
	}
}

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

static int run(const struct command *command, int argc, char **argv, GError **error)
{
	const char *format_name = NULL;
	bool testing = false, calibrating = false;
	const struct option_entry entries[] = {
		OPTION_FLAG(
			"self-test", &testing,
			"Test the PMU with known loops; a pass makes precise sampling the default"),
		OPTION_FLAG("calibrate", &calibrating,
			    "Measure each event's skid anew, and show it"),
		OPTION_FORMAT(&format_name),
		{ 0 },
	};
	g_autoptr(options_t) options = command_options(command, entries);
	g_auto(hosts_t) hosts = { 0 };
	enum format format;

	if (!command_parse_with_hosts(options, &hosts, &argc, &argv, error) ||
	    !command_no_arguments(argv, error) || !format_parse(format_name, &format, error))
		return ERROR_USAGE;
	if (hosts.names)
		return hosts_pass_on(&hosts, error);
	if (testing || calibrating)
		return test_pmu(testing, calibrating, format, error);
	return check_machine(format);
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "Check that this machine can be profiled, and is quiet enough to measure on",
	.example = "sudo sepctl doctor",
	.run = run,
};
