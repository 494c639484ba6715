#include "show/text/format.h"

#include <inttypes.h>

#define JSON_FORM (JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9))

const char *const unit_names[] = {
	[UNIT_EVENTS] = "events", [UNIT_NANOSECONDS] = "nanoseconds", [UNIT_BYTES] = "bytes"
};

bool format_parse(const char *name, enum format *format, GError **error)
{
	static const char *const names[] = { "text", "csv", "json", NULL };
	int choice = FORMAT_TEXT;

	if (name && !text_to_choice(name, "--format", names, &choice, error))
		return false;
	*format = choice;
	return true;
}

static bool is_formula(const char *text)
{
	text += strspn(text, " \"");
	return *text && strchr("=+-@", *text);
}

void format_csv_cell(GString *out, const char *text)
{
	g_autofree char *safe = text_printable(text ?: "");
	bool formula = is_formula(safe);

	/* Some locales split cells at semicolons. */
	if (!formula && !strpbrk(safe, "\",;")) {
		g_string_append(out, safe);
		return;
	}
	g_string_append(out, formula ? "\"'" : "\"");
	for (const char *at = safe; *at; at++) {
		if (*at == '"')
			g_string_append_c(out, '"');
		g_string_append_c(out, *at);
		if (*at == ';' && is_formula(at + 1))
			g_string_append_c(out, '\'');
	}
	g_string_append_c(out, '"');
}

static int append_piece(const char *piece, size_t size, void *out)
{
	g_string_append_len(out, piece, size);
	return 0;
}

void format_json_line(const json_t *value, FILE *out)
{
	json_dumpf(value, out, JSON_FORM);
	fputc('\n', out);
}

void format_json(GString *out, const json_t *value)
{
	json_dump_callback(value, append_piece, out, JSON_FORM);
}

static bool needs_no_escape(const char *text)
{
	while (*text >= ' ' && *text < 0x7f && *text != '"' && *text != '\\')
		text++;
	return !*text;
}

/* Through jansson alone, a JSON report on gcc and Python takes 36% more instructions. */
void format_json_string(GString *out, const char *text)
{
	if (text && needs_no_escape(text)) {
		g_string_append_c(g_string_append(g_string_append_c(out, '"'), text), '"');
		return;
	}

	g_autoptr(json_t) value = text ? json_text(text) : json_null();

	format_json(out, value);
}

const char *format_counted_things(const struct column *column)
{
	if (column->kind == KIND_HEAP)
		return strcmp(column->name, "allocated") ? "blocks" : "calls";
	return column->kind == KIND_BLOCKED || column->kind == KIND_RUNNABLE ? "waits" : "samples";
}

struct short_text format_weight(double weight, enum event_unit unit)
{
	static const char *const suffixes[][6] = {
		[UNIT_EVENTS] = { "", " k", " M", " G", " T", " P" },
		[UNIT_NANOSECONDS] = { " ns", " us", " ms", " s" },
		[UNIT_BYTES] = { " B", " KiB", " MiB", " GiB", " TiB", " PiB" },
	};
	double step = unit == UNIT_BYTES ? 1024 : 1000;
	struct short_text result;
	unsigned scale = 0;

	for (; ABS(weight) >= 999.5 && scale < 5 && suffixes[unit][scale + 1]; scale++)
		weight /= step;
	snprintf(result.text, sizeof(result.text), "%.*f%s",
		 (!scale && weight == (int)weight) || ABS(weight) >= 99.95 ? 0
		 : ABS(weight) >= 9.995					   ? 1
									   : 2,
		 weight, weight ? suffixes[unit][scale] : "");
	return result;
}

/* False if the field's value is not to be written. */
static bool begin_field(struct row_writer *writer, const char *name)
{
	if (writer->begun)
		g_string_append(writer->out, writer->form == ROW_JSON ? ", " : ",");
	writer->begun = true;
	if (writer->form == ROW_HEADINGS)
		format_csv_cell(writer->out, name);
	if (writer->form >= ROW_JSON && name) {
		format_json_string(writer->out, name);
		g_string_append(writer->out, writer->form == ROW_JSON ? ": " : ":");
	}
	return writer->form != ROW_HEADINGS;
}

void row_text(struct row_writer *writer, const char *name, const char *text)
{
	if (begin_field(writer, name))
		(writer->form == ROW_CSV ? format_csv_cell : format_json_string)(writer->out, text);
}

void row_figure(struct row_writer *writer, const char *name, bool known, const char *format, ...)
{
	char figure[64];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(figure, sizeof(figure), format, arguments);
	va_end(arguments);
	if (!known)
		row_text(writer, name, NULL);
	else if (begin_field(writer, name))
		g_string_append(writer->out, figure);
}

void row_number(struct row_writer *writer, const char *name, uint64_t number)
{
	row_figure(writer, name, true, "%" PRIu64, number);
}

void row_open(struct row_writer *writer, const char *name, char bracket)
{
	begin_field(writer, name);
	g_string_append_c(writer->out, bracket);
	writer->begun = false;
}

void row_close(struct row_writer *writer, char bracket)
{
	g_string_append_c(writer->out, bracket);
	writer->begun = true;
}

void row_begin(struct row_writer *writer)
{
	if (writer->form >= ROW_JSON)
		g_string_append(writer->out, writer->begun ? ",\n{" : "\n{");
	writer->begun = false;
}

void row_end(struct row_writer *writer)
{
	row_close(writer, writer->form >= ROW_JSON ? '}' : '\n');
}

void format_flush(GString *text, FILE *out)
{
	fwrite(text->str, 1, text->len, out);
	g_string_truncate(text, 0);
}

void format_pad(GString *out, int spaces)
{
	while (spaces-- > 0)
		g_string_append_c(out, ' ');
}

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

static void print_csv_line(json_t *row, bool headings, FILE *out)
{
	g_autoptr(GString) line = g_string_new(NULL);
	const char *key;
	json_t *value;

	json_object_foreach(row, key, value) {
		if (headings || json_is_string(value))
			format_csv_cell(line, headings ? key : json_string_value(value));
		else if (json_is_integer(value))
			g_string_append_printf(line, "%" JSON_INTEGER_FORMAT,
					       json_integer_value(value));
		else if (json_is_real(value))
			g_string_append_printf(line, "%.10g", json_real_value(value));
		g_string_append_c(line, ',');
	}
	fprintf(out, "%s\n", g_string_truncate(line, line->len - 1)->str);
}

void format_csv_rows(const json_t *rows, bool headings, FILE *out)
{
	json_t *row;
	size_t i;

	if (headings)
		print_csv_line(json_array_get(rows, 0), true, out);
	json_array_foreach(rows, i, row)
		print_csv_line(row, false, out);
}
