#include <inttypes.h>

#include "base/sort.h"
#include "show/html/parts.h"
#include "show/listing/listing.h"

enum { MOST_INSTRUCTIONS = 150000, LINES_AROUND = 2, LONGEST_GAP = 25 };

struct gathering {
	struct page_code *code;
	struct listing listing;
	bool with_source;
	GHashTable *files; /* 1 + the position in code->files, by path and hash */
};

static json_t *file_entry(struct gathering *gathering, const struct annotated_file *file,
			  uint32_t *number)
{
	char *key = g_strconcat(file->hash ?: "", ":", file->path, NULL);
	json_t *files = gathering->code->files;

	*number = GPOINTER_TO_UINT(g_hash_table_lookup(gathering->files, key));
	if (!*number) {
		const char *problem = gathering->with_source
					      ? listing_source(&gathering->listing, file)->problem
					      : "Source was left out of this page.";

		json_array_append_new(files,
				      json_pack("{so so s{}}", "path", json_text(file->path),
						"problem", json_text(problem ?: ""), "lines"));
		gathering->code->source_files += !problem;
		*number = json_array_size(files);
	}
	g_hash_table_replace(gathering->files, key, GUINT_TO_POINTER(*number));
	return json_array_get(files, *number - 1);
}

/* Only the lines of sampled functions are embedded, not whole files. */
static void add_source(struct gathering *gathering, const struct annotation *annotation,
		       uint32_t *numbers)
{
	const struct annotated_line *previous = NULL;

	for_each(line, &annotation->lines) {
		const struct annotated_file *file = &annotation->files.items[line->file];
		json_t *lines =
			json_object_get(file_entry(gathering, file, &numbers[line->file]), "lines");
		uint32_t after = previous && previous->file == line->file ? previous->line : 0;
		uint32_t from = after && line->line - after <= LONGEST_GAP
					? after
					: line->line - MIN(line->line, LINES_AROUND);

		for (uint32_t at = from; gathering->with_source && at <= line->line + LINES_AROUND;
		     at++) {
			const char *text = listing_source_line(&gathering->listing, annotation,
							       line->file, at);
			char key[16];

			snprintf(key, sizeof(key), "%u", at);
			if (text && !json_object_get(lines, key))
				json_object_set_new_nocheck(lines, key, json_text(text));
		}
		previous = line;
	}
}

/* One line of text for each, which is far smaller and quicker than a JSON value for each. */
static json_t *instructions_of(const struct annotation *annotation, const uint32_t *files)
{
	g_autoptr(GString) table = g_string_new(NULL);
	g_autoptr(GString) text = g_string_new(NULL);

	for_each(row, &annotation->instructions) {
		const struct annotated_instruction *target = annotation_target(annotation, row);

		annotation_disassemble(annotation, row, SYNTAX_ATT, g_string_truncate(text, 0));

		g_autofree char *safe = text_printable(text->str);

		g_string_append_printf(table, "%s%" PRIx64 "\t%u\t%u\t%td\t%s",
				       table->len ? "\n" : "", row->address,
				       row->line ? files[row->file] : 0, row->line,
				       target ? target - annotation->instructions.items : -1, safe);
	}
	return json_text(table->str);
}

static void place_locations(struct page_code *code, const struct annotation *annotation, uint32_t n)
{
	const struct code_totals *totals = &annotation->annotator->totals.items[n];
	const struct names *names = &totals->recording->names;
	uint32_t function = annotation->listed->rows[n];

	for (uint32_t location = function ? totals->locations.first[function] : 0; location;
	     location = totals->locations.next[location]) {
		const struct place *place = &names->places.items[location];
		const struct body *body = &names->bodies.items[place->body];
		const struct annotated_part *part = annotation_part(annotation, n, body);
		uint32_t row =
			part ? count_up_to(annotation->instructions.items + part->first,
					   part->end - part->first,
					   sizeof(*annotation->instructions.items),
					   place->address - body->address + part->body->address)
			     : 0;

		if (row)
			code->instructions[n][location] =
				code->instruction_count + part->first + row - 1;
	}
}

static void add_function(struct gathering *gathering, const struct listed_function *listed)
{
	struct annotator *annotator = gathering->listing.annotator;
	struct page_code *code = gathering->code;
	g_auto(annotation_t) annotation;
	json_t *parts = json_array();

	annotation_init(&annotation, annotator, listed);

	g_autofree uint32_t *files = g_new0(uint32_t, annotation.files.count + 1);

	add_source(gathering, &annotation, files);
	for_each(part, &annotation.parts)
		json_array_append_new(parts, json_pack("{si so}", "first", part->first, "name", json_text(part->tier && *part->tier ? part->tier : part->symbol ?: "")));
	for (uint32_t n = 0; n < annotator->totals.count; n++)
		place_locations(code, &annotation, n);
	json_array_append_new(code->functions,
			      json_pack("{so so si si so so}", "name", json_text(listed->name),
					"module", json_text(listed->module ?: ""),
					"firstInstruction", code->instruction_count, "file",
					files[0], "parts", parts, "instructions",
					instructions_of(&annotation, files)));

	code->instruction_count += annotation.instructions.count;
}

bool page_code_gather(struct page_code *code, const struct page_request *request, GError **error)
{
	g_autoptr(annotator_t) annotator = annotator_new(request->profile, error);
	g_autoptr(GHashTable) files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct gathering gathering = { .code = code,
				       .listing = { .annotator = annotator,
						    .search = request->search },
				       .with_source = request->with_source,
				       .files = files };

	*code = (struct page_code){ .functions = json_array(),
				    .files = json_array(),
				    .instructions = g_new(uint32_t *, request->profile->runs.count),
				    .instruction_count = 1 };
	for (unsigned n = 0; n < request->profile->runs.count; n++)
		code->instructions[n] =
			g_new0(uint32_t, profile_recording(request->profile, n)->locations.count);
	if (!annotator)
		return false;
	for_each(listed, &annotator->functions)
		if (code->instruction_count < MOST_INSTRUCTIONS &&
		    annotator_is_sampled(annotator, listed))
			add_function(&gathering, listed);
	listing_free(&gathering.listing);
	return true;
}

void page_code_free(struct page_code *code, unsigned recording_count)
{
	json_decref(code->functions);
	json_decref(code->files);
	while (recording_count)
		g_free(code->instructions[--recording_count]);
	g_free(code->instructions);
}
