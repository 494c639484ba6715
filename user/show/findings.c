#include "show/findings.h"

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

static void print_csv(FILE *out, const finding_list *findings)
{
	g_autoptr(GString) text = g_string_new("check,status,finding,fix\n");

	for_each(finding, findings) {
		g_string_append_printf(text, "%s,%s,", finding->topic,
				       healths[finding->health].name);
		format_csv_cell(text, finding->text);
		g_string_append_c(text, ',');
		format_csv_cell(text, finding->fix ?: "");
		g_string_append_c(text, '\n');
	}
	fputs(text->str, out);
}

static void print_json(FILE *out, const finding_list *findings)
{
	json_t *checks = json_array();
	g_autoptr(json_t) all = json_pack("{so}", "checks", checks);

	for_each(finding, findings)
		json_array_append_new(checks,
				      json_pack("{ss ss so ss?}", "check", finding->topic, "status",
						healths[finding->health].name, "finding",
						json_text(finding->text), "fix", finding->fix));
	json_dumpf(all, out, JSON_ENSURE_ASCII | JSON_INDENT(1));
	fputc('\n', out);
}

void findings_print(FILE *out, const finding_list *findings, enum format format)
{
	if (format == FORMAT_JSON)
		print_json(out, findings);
	else if (format == FORMAT_CSV)
		print_csv(out, findings);
	else
		print_text(out, findings);
}
