/* Pieces of output that several commands share. */
#pragma once

#include <stdio.h>

#include "base/text.h"
#include "profile/profile.h"

enum format { FORMAT_TEXT, FORMAT_CSV, FORMAT_JSON };

/* NULL means text. */
bool format_parse(const char *name, enum format *format, GError **error);

/* Writes out the text so far, and empties it. */
void format_flush(GString *text, FILE *out);
void format_pad(GString *out, int spaces);

/* A CSV cell that a spreadsheet shows as text and never runs as a formula. */
void format_csv_cell(GString *out, const char *text);
/* A line for each of a list of flat objects. The headings are the keys of the first. */
void format_csv_rows(const json_t *rows, bool headings, FILE *out);
/* JSON is written in ASCII, so that no character in a name can steer a terminal. */
void format_json(GString *out, const json_t *value);
void format_json_line(const json_t *value, FILE *out);
/* A JSON string, or null for NULL. */
void format_json_string(GString *out, const char *text);

/* Text that Markdown shows as it is, in a table too; as code if asked. The caller frees it. */
char *markdown_text(const char *text, bool as_code);

/* By enum event_unit, as JSON spells them. */
extern const char *const unit_names[];

/* What a column counts: "samples", "waits", "calls" or "blocks". */
const char *format_counted_things(const struct column *column);

/* A weight in its unit: "1.25 s", "3.4 MiB", "12.0 G". */
struct short_text format_weight(double weight, enum event_unit unit);

/* Streams rows as CSV or JSON, with the separators between their fields. */
struct row_writer {
	GString *out;
	enum { ROW_HEADINGS, ROW_CSV, ROW_JSON, ROW_COMPACT_JSON } form; /* headings are CSV's */
	bool begun; /* the present row, object or list has a field */
};

/* In all of these, `name` is NULL for an item of a JSON list. A NULL text is null, or blank. */
void row_text(struct row_writer *writer, const char *name, const char *text);
/* A short figure, or else null or blank. */
void row_figure(struct row_writer *writer, const char *name, bool known, const char *format, ...)
	G_GNUC_PRINTF(4, 5);
void row_number(struct row_writer *writer, const char *name, uint64_t number);
/* For JSON alone: opens an object or a list with its bracket. */
void row_open(struct row_writer *writer, const char *name, char bracket);
void row_close(struct row_writer *writer, char bracket);
/* A row has a line of its own. In JSON it is an object in a list. */
void row_begin(struct row_writer *writer);
void row_end(struct row_writer *writer);
