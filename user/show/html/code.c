#include "base/sort.h"
#include "resolve/sources.h"
#include "show/html/parts.h"
#include "show/listing/listing.h"

enum { MOST_INSTRUCTIONS = 150000, MOST_OF_CALLERS = 30000, LINES_AROUND = 2, LONGEST_GAP = 25 };

struct gathering {
	struct page_code *code;
	const struct page_request *request;
	struct listing listing;
};

/* Equal texts are one file, wherever each build had it. */
uint32_t page_code_file(struct page_code *code, const char *path, const char *hash)
{
	char *key = g_strconcat(hash, ":", *hash ? basename(path) : path, NULL);
	uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(code->file_numbers, key));

	if (!number) {
		json_array_append_new(code->files, json_pack("{so}", "path", json_text(path)));
		number = json_array_size(code->files);
	}
	g_hash_table_replace(code->file_numbers, key, GUINT_TO_POINTER(number));
	return number;
}

/* Only the lines of sampled functions are embedded, not whole files. */
static void add_lines(struct gathering *gathering, const struct annotated_file *file,
		      uint32_t number, uint32_t from, uint32_t to)
{
	static const struct listed_source left_out = {
		.problem = "Source was left out of this page."
	};
	const struct listed_source *source = gathering->request->with_source
						     ? listing_source(&gathering->listing, file)
						     : &left_out;
	json_t *entry = json_array_get(gathering->code->files, number - 1);

	if (!json_object_get(entry, "lines")) {
		json_object_update_new(entry, json_pack("{so s{}}", "problem",
							json_text(source->problem ?: ""), "lines"));
		gathering->code->source_files += !source->problem;
	}

	json_t *lines = json_object_get(entry, "lines");

	for (uint32_t at = MAX(from, 1); at <= MIN(to, source->count); at++) {
		char key[16];

		snprintf(key, sizeof(key), "%u", at);
		if (!json_object_get(lines, key))
			json_object_set_new_nocheck(lines, key, json_text(source->lines[at - 1]));
	}
}

static void add_source(struct gathering *gathering, const struct annotation *annotation,
		       const uint32_t *numbers)
{
	const struct annotated_line *previous = NULL;

	for_each(line, &annotation->lines) {
		uint32_t after = previous && previous->file == line->file ? previous->line : 0;
		uint32_t from = after && line->line - after <= LONGEST_GAP
					? after
					: line->line - MIN(line->line, LINES_AROUND);

		add_lines(gathering, &annotation->files.items[line->file], numbers[line->file],
			  from, line->line + LINES_AROUND);
		previous = line;
	}
}

/* Of library code, only the lines that stacks have. */
static void add_folded_source(struct gathering *gathering, const struct code_totals *totals,
			      uint32_t n, uint32_t function)
{
	const struct recording *recording = totals->recording;

	for (uint32_t location = totals->locations.first[function]; location;
	     location = totals->locations.next[location]) {
		const struct place *place = &recording->names.places.items[location];
		const struct scope *scope = &recording->names.scopes.items[place->scope];

		if (totals->shown_scopes[place->scope] == place->scope || !scope->file)
			continue;

		struct annotated_file file = { recording_text(recording, scope->file), n,
					       place->module, scope->file,
					       source_hash(recording, place->module, scope->file) };

		add_lines(gathering, &file, page_code_file(gathering->code, file.path, file.hash),
			  scope->line, scope->line);
	}
}

/* In place of printf, which took a tenth of the time for a page of gcc. */
static void append_number(GString *table, uint64_t number, unsigned base, char separator)
{
	char digits[24], *end = digits + sizeof(digits), *at = end;

	*--at = separator;
	do
		*--at = "0123456789abcdef"[number % base];
	while (number /= base);
	g_string_append_len(table, at, end - at);
}

/* Each has its address, 1 + the position of a jump's target or 0, its text, and FILE:LINE. */
static void add_instructions(GString *table, const struct annotation *annotation,
			     const uint32_t *files)
{
	g_autoptr(GString) text = g_string_new(NULL);

	for_each(row, &annotation->instructions) {
		const struct annotated_instruction *target = annotation_target(annotation, row);

		annotation_disassemble(annotation, row, SYNTAX_ATT, g_string_truncate(text, 0));

		g_autofree char *safe = text_printable(text->str);

		append_number(table, row->address, 16, '\t');
		append_number(table, target ? target - annotation->instructions.items + 1 : 0, 10,
			      '\t');
		g_string_append_c(g_string_append(table, safe), '\t');
		append_number(table, row->line ? files[row->file] : 0, 10, ':');
		append_number(table, row->line, 10, '\n');
	}
}

static void place_locations(struct page_code *code, const struct annotation *annotation, uint32_t n)
{
	const struct code_totals *totals = &annotation->annotator->totals.items[n];
	const struct names *names = &totals->recording->names;
	uint32_t function = annotation->listed->rows[n];

	for (uint32_t location = totals->locations.first[function]; location;
	     location = totals->locations.next[location]) {
		const struct place *place = &names->places.items[location];
		const struct body *body = &names->bodies.items[place->body];
		const struct annotated_part *part = annotation_part(annotation, body);
		/* A return address stands for the call before it. */
		uint64_t address =
			place->address -
			!!(totals->recording->locations.items[location].flags & LOCATION_RETURN);
		uint32_t row = part ? count_up_to(annotation->instructions.items + part->first,
						  part->end - part->first,
						  sizeof(*annotation->instructions.items),
						  address - body->address + part->body->address)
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

	for (uint32_t n = 0; n < annotation.files.count; n++)
		files[n] = page_code_file(code, annotation.files.items[n].path,
					  annotation.files.items[n].hash);
	add_source(gathering, &annotation, files);
	for_each(part, &annotation.parts)
		json_array_append_new(parts, json_pack("{si si so}", "first", part->first, "version", gathering->request->versions[part->recording], "name", json_text(part->tier && *part->tier ? part->tier : part->symbol ?: "")));
	for (uint32_t n = 0; n < annotator->totals.count; n++) {
		if (!listed->rows[n])
			continue;
		place_locations(code, &annotation, n);
		add_folded_source(gathering, &annotator->totals.items[n], n, listed->rows[n]);
	}
	json_array_append_new(code->functions,
			      json_pack("{si sI so}", "firstInstruction", code->instruction_count,
					"firstByte", (json_int_t)code->assembly->len, "parts",
					parts));
	add_instructions(code->assembly, &annotation, files);
	code->instruction_count += annotation.instructions.count;
}

struct caller {
	double share; /* the greatest of any column, with its callees */
	const struct listed_function *listed;
};

static int heaviest_first(const void *left, const void *right)
{
	const struct caller *a = left, *b = right;

	return COMPARE(b->share, a->share) ?: COMPARE(a->listed, b->listed);
}

/* First those with samples of their own, and then those that call the most. */
static void add_functions(struct gathering *gathering)
{
	const struct annotator *annotator = gathering->listing.annotator;
	const struct page_code *code = gathering->code;
	ARRAY(struct caller) callers = { 0 };

	for_each(listed, &annotator->functions) {
		struct caller caller = { .listed = listed };

		for (uint32_t n = 0; n < annotator->columns.count; n++)
			if (listed->tallies[n].inclusive.count > listed->tallies[n].self.count)
				caller.share =
					MAX(caller.share,
					    total_percent(listed->tallies[n].inclusive,
							  annotator->columns.items[n].total));
		if (code->instruction_count < MOST_INSTRUCTIONS &&
		    annotator_is_sampled(annotator, listed))
			add_function(gathering, listed);
		else if (caller.share)
			array_push(&callers, caller);
	}
	array_sort(&callers, heaviest_first);

	uint32_t most = MAX(code->instruction_count + MOST_OF_CALLERS, MOST_INSTRUCTIONS);

	for_each(caller, &callers)
		if (code->instruction_count < most)
			add_function(gathering, caller->listed);
	array_free(&callers);
}

bool page_code_gather(struct page_code *code, const struct page_request *request, GError **error)
{
	const struct profile *profile = request->profile;
	g_autoptr(annotator_t) annotator = annotator_new(profile, error);
	struct gathering gathering = { .code = code,
				       .request = request,
				       .listing = { .annotator = annotator,
						    .search = request->search } };

	if (!annotator)
		return false;
	*code = (struct page_code){ .functions = json_array(),
				    .files = json_array(),
				    .assembly = g_string_new(NULL),
				    .file_numbers = g_hash_table_new_full(g_str_hash, g_str_equal,
									  g_free, NULL),
				    .instructions = g_new(uint32_t *, profile->runs.count),
				    .shown_scopes = g_new(uint32_t *, profile->runs.count),
				    .instruction_count = 1 };
	for_each(run, &profile->runs) {
		code->instructions[run->number] = g_new0(uint32_t, run->recording->locations.count);
		code->shown_scopes[run->number] =
			g_memdup2(annotator->totals.items[run->number].shown_scopes,
				  run->recording->names.scopes.count * sizeof(uint32_t));
	}
	annotator->shortens_names = true;
	add_functions(&gathering);
	listing_free(&gathering.listing);
	return true;
}

void page_code_free(struct page_code *code, unsigned recording_count)
{
	if (!code->instructions)
		return;
	json_decref(code->functions);
	json_decref(code->files);
	g_string_free(code->assembly, TRUE);
	g_hash_table_unref(code->file_numbers);
	for (unsigned n = 0; n < recording_count; n++) {
		g_free(code->instructions[n]);
		g_free(code->shown_scopes[n]);
	}
	g_free(code->shown_scopes);
	g_free(code->instructions);
}
