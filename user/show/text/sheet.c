#include "show/text/sheet.h"

#include <string.h>

#include "base/text.h"

struct sheet {
	struct grid *grid; /* NULL for Markdown */
	GString *heading, *rule, *body;
	unsigned columns, cells;
};

char *markdown_text(const char *text, bool as_code)
{
	g_autofree char *printable = text_printable(text);
	/* Forges make links, mentions and emoji of these, whatever is escaped. */
	bool is_live = g_regex_match_simple("@|#\\w|://|www\\.|:[\\w+-]+:(?!:)", printable,
					    G_REGEX_CASELESS, 0);

	/* Nothing escapes a backtick within code. */
	if (*text && (as_code || is_live))
		return g_strconcat("`", g_strdelimit(printable, "`", '\''), "`", NULL);

	GString *out = g_string_new(NULL);

	for (const char *at = printable; *at; at++) {
		if (strchr("\\`*_[]<>&~$#", *at))
			g_string_append_c(out, '\\');
		g_string_append_c(out, *at);
	}
	return g_string_free(out, FALSE);
}

/* A bar ends a cell even within code, and readers disagree on one that follows two backslashes. */
static char *markdown_cell(const char *text, bool as_code)
{
	g_autofree char *safe = markdown_text(text, as_code);
	GString *cell = g_string_new(safe);

	g_string_replace(cell, "\\|", "\\ |", 0);
	g_string_replace(cell, "|", "\\|", 0);
	return g_string_free(cell, FALSE);
}

struct sheet *sheet_new(bool markdown)
{
	struct sheet *sheet = g_new(struct sheet, 1);

	*sheet = (struct sheet){ .grid = markdown ? NULL : grid_new(),
				 .heading = g_string_new("|"),
				 .rule = g_string_new("|"),
				 .body = g_string_new(NULL) };
	return sheet;
}

void sheet_column(struct sheet *sheet, const char *heading, enum grid_fit fit)
{
	if (sheet->grid) {
		grid_column(sheet->grid, heading, fit);
		return;
	}

	g_autofree char *safe = markdown_cell(heading, false);

	g_string_append_printf(sheet->heading, " %s |", safe);
	g_string_append(sheet->rule, fit == GRID_NUMBER ? "--:|" : "---|");
	sheet->columns++;
}

void sheet_cell(struct sheet *sheet, enum style style, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	if (sheet->grid) {
		grid_text(sheet->grid, style, text);
		return;
	}

	g_autofree char *safe = markdown_cell(text, style == STYLE_NAME);
	const char *stress = style == STYLE_HOT && *text ? "**" : "";

	g_string_append_printf(sheet->body, "| %s%s%s %s", stress, safe, stress,
			       ++sheet->cells % sheet->columns ? "" : "|\n");
}

void sheet_print(struct sheet *sheet, FILE *out)
{
	if (sheet->grid)
		grid_print(sheet->grid, out);
	else
		fprintf(out, "%s\n%s\n%s", sheet->heading->str, sheet->rule->str, sheet->body->str);
	g_string_free(sheet->heading, TRUE);
	g_string_free(sheet->rule, TRUE);
	g_string_free(sheet->body, TRUE);
	g_free(sheet);
}
