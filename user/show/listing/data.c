/* Annotations for other programs to read. Every line and instruction is there, sampled or not. */
#include <inttypes.h>

#include "show/listing/listing.h"

static void write_position(const struct annotation *annotation, uint32_t file, uint32_t line,
			   struct row_writer *out)
{
	row_text(out, "file", line ? annotation->files.items[file].path : NULL);
	row_figure(out, "line", line, "%u", line);
}

static void write_tally(const struct annotation_column *column, const struct tally *tally,
			struct row_writer *out)
{
	row_number(out, "samples", tally->self.count);
	row_figure(out, "percent", true, "%.4f", total_percent(tally->self, column->total));
	row_number(out, "raw_samples", tally->raw.count);
	if (out->form != ROW_CSV)
		row_number(out, "inclusive_samples", tally->inclusive.count);
	row_figure(out, "inclusive_percent", true, "%.4f",
		   total_percent(tally->inclusive, column->total));
	row_number(out, "shared", tally->shared);
	row_number(out, "doubtful", tally->doubtful);
}

static GString *disassembled(const struct listing *listing, const struct annotation *annotation,
			     const struct annotated_instruction *row)
{
	GString *text = g_string_new("");

	annotation_disassemble(annotation, row, listing->syntax, text);
	return text;
}

void listing_csv_heading(const struct listing *listing, GString *out)
{
	static const char *const figures[] = { "samples",	    "percent", "raw_samples",
					       "inclusive_percent", "shared",  "doubtful" };
	const struct annotator *annotator = listing->annotator;

	g_string_append(out, "kind,module,function,file,line,address,text");
	for (uint32_t column = 0; column < annotator->columns.count; column++) {
		g_autofree char *name = listing_column_name(annotator, column);

		for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
			g_autofree char *heading = g_strconcat(name, " ", figures[i], NULL);

			g_string_append_c(out, ',');
			format_csv_cell(out, annotator->columns.count > 1 ? heading : figures[i]);
		}
	}
	g_string_append_c(out, '\n');
}

/* `row` is the instruction, or NULL for a source line. */
static void csv_row(const struct annotation *annotation, struct annotated_line place,
		    const struct annotated_instruction *row, const char *text, GString *out)
{
	struct row_writer csv = { .out = out, .form = ROW_CSV };
	const struct tally *tally = annotation_tallies(annotation, place.tallies);

	row_text(&csv, "kind", row ? "instruction" : "line");
	row_text(&csv, "module", annotation->listed->module);
	row_text(&csv, "function", annotation->listed->name);
	write_position(annotation, place.file, place.line, &csv);
	row_figure(&csv, "address", row, "0x%" PRIx64, row ? row->address : 0);
	row_text(&csv, "text", text);
	for_each(column, &annotation->annotator->columns)
		write_tally(column, tally++, &csv);
	row_end(&csv);
}

void listing_csv(struct listing *listing, const struct annotation *annotation, GString *out)
{
	for_each(line, &annotation->lines)
		if (listing->views & VIEW_SOURCE)
			csv_row(annotation, *line, NULL,
				listing_source_line(listing, annotation, line->file, line->line),
				out);
	for_each(row, &annotation->instructions) {
		if (listing->views == VIEW_SOURCE)
			break;

		g_autoptr(GString) text = disassembled(listing, annotation, row);
		struct annotated_line place = { .file = row->file,
						.line = row->line,
						.tallies = row->tallies };

		csv_row(annotation, place, row, text->str, out);
	}
}

/* An empty text is null. */
static void json_member(struct row_writer *json, const char *name, const char *text)
{
	row_text(json, name, text && *text ? text : NULL);
}

void listing_json_opening(const struct listing *listing, json_t *account, GString *out)
{
	const struct annotator *annotator = listing->annotator;
	struct row_writer json = { .out = out, .form = ROW_COMPACT_JSON };
	char *opening = json_dumps(account, JSON_ENSURE_ASCII | JSON_COMPACT | JSON_EMBED);

	g_string_append_printf(out, "{%s,\"columns\":[", opening);
	free(opening);
	for_each(column, &annotator->columns) {
		row_open(&json, NULL, '{');
		json_member(&json, "recording",
			    annotator_recording(annotator, column->recording)->path);
		json_member(&json, "event", column->event);
		row_number(&json, "samples", column->total.count);
		row_close(&json, '}');
	}
	g_string_append(out, "],\"functions\":[");
}

/* The first column's figures are the row's own; with several, all are in "columns" as well. */
static void json_figures(const struct annotator *annotator, const struct tally *tallies,
			 struct row_writer *out)
{
	write_tally(annotator->columns.items, tallies, out);
	if (annotator->columns.count == 1)
		return;
	row_open(out, "columns", '[');
	for_each(column, &annotator->columns) {
		row_open(out, NULL, '{');
		write_tally(column, tallies++, out);
		row_close(out, '}');
	}
	row_close(out, ']');
}

static void json_lines(struct listing *listing, const struct annotation *annotation,
		       struct row_writer *out)
{
	row_open(out, "files", '[');
	for_each(file, &annotation->files) {
		row_open(out, NULL, '{');
		json_member(out, "file", file->path);
		json_member(out, "problem", listing_source(listing, file)->problem);
		row_close(out, '}');
	}
	row_close(out, ']');
	row_open(out, "lines", '[');
	for_each(line, &annotation->lines) {
		row_begin(out);
		write_position(annotation, line->file, line->line, out);
		json_member(out, "text",
			    listing_source_line(listing, annotation, line->file, line->line));
		json_figures(annotation->annotator, annotation_tallies(annotation, line->tallies),
			     out);
		row_close(out, '}');
	}
	row_close(out, ']');
}

static void json_instructions(const struct listing *listing, const struct annotation *annotation,
			      struct row_writer *out)
{
	row_open(out, "instructions", '[');
	for_each(row, &annotation->instructions) {
		const struct annotated_part *part = &annotation->parts.items[row->part];
		g_autoptr(GString) text = disassembled(listing, annotation, row);

		row_begin(out);
		row_figure(out, "address", true, "\"0x%" PRIx64 "\"", row->address);
		row_number(out, "part", row->part);
		json_member(out, "symbol", part->symbol);
		json_member(out, "text", text->str);
		write_position(annotation, row->file, row->line, out);
		if (row->inlined)
			json_member(out, "inlined", row->inlined);
		if (annotation_target(annotation, row))
			row_figure(out, "target", true, "\"0x%" PRIx64 "\"",
				   row->instruction.target);
		json_figures(annotation->annotator, annotation_tallies(annotation, row->tallies),
			     out);
		row_close(out, '}');
	}
	row_close(out, ']');
}

void listing_json(struct listing *listing, const struct annotation *annotation, GString *text)
{
	struct row_writer json = { .out = text, .form = ROW_COMPACT_JSON }, *out = &json;

	row_begin(out);
	json_member(out, "function", annotation->listed->name);
	json_member(out, "module", annotation->listed->module);
	json_figures(annotation->annotator, annotation->listed->tallies, out);
	if (listing->views & VIEW_SOURCE)
		json_lines(listing, annotation, out);
	if (listing->views != VIEW_SOURCE)
		json_instructions(listing, annotation, out);
	row_close(out, '}');
}
