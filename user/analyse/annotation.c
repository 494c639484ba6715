#include "analyse/annotation.h"

#include <inttypes.h>
#include <string.h>

#include "base/short_names.h"
#include "base/sort.h"
#include "profile/identity.h"
#include "resolve/sources.h"

/* One recording's contribution to an annotation. */
struct builder {
	struct annotation *annotation;
	uint32_t n, function;
	const struct code_totals *totals;
	const struct recording *recording;
	const struct names *names;
};

static uint32_t file_for(struct builder *builder, uint32_t string)
{
	struct annotation *annotation = builder->annotation;
	const char *path = recording_text(builder->recording, string);
	uint32_t row;

	for (row = 0; row < annotation->files.count; row++)
		if (annotation->files.items[row].recording == builder->n &&
		    annotation->files.items[row].string == string)
			return row;

	uint32_t module = builder->names->functions.items[builder->function].module;
	const char *hash = source_hash(builder->recording, module, string);

	for (row = 0; row < annotation->files.count; row++) {
		const struct annotated_file *file = &annotation->files.items[row];

		if (file->recording != builder->n && !strcmp(file->hash, hash) &&
		    (*hash || !strcmp(file->path, path)))
			return row;
	}
	array_push(&annotation->files,
		   (struct annotated_file){ path, builder->n, module, string, hash });
	return row;
}

/* Adds a recording's tallies, one for each event type, to those of a row. */
static void add_tallies(const struct builder *builder, uint32_t *tallies, const struct tally *all,
			uint32_t row)
{
	struct annotation *annotation = builder->annotation;
	const struct annotator *annotator = annotation->annotator;

	for (uint32_t i = 0; i < annotator->columns.count; i++) {
		const struct annotation_column *column = &annotator->columns.items[i];

		if (column->recording != builder->n)
			continue;

		const struct tally *more =
			&all[(size_t)row * builder->recording->event_types.count +
			     column->event_type];

		if (!more->inclusive.count && !more->raw.count)
			continue;
		if (!*tallies) {
			*tallies = annotation->tallies.count;
			array_resize(&annotation->tallies, *tallies + annotator->columns.count);
		}
		tally_add(&annotation->tallies.items[*tallies + i], more);
	}
}

static void add_lines(struct builder *builder)
{
	const struct code_totals *totals = builder->totals;

	for (uint32_t row = totals->function_lines.first[builder->function]; row;
	     row = totals->function_lines.next[row]) {
		const struct function_line *found = &totals->lines.items[row];
		struct annotated_line line = { .line = found->line };

		if (!found->file || !found->line)
			continue;
		line.file = file_for(builder, found->file);

		struct annotated_file *file = &builder->annotation->files.items[line.file];

		file->rank = MAX(file->rank, found->rank);
		add_tallies(builder, &line.tallies, totals->of_line, row);
		array_push(&builder->annotation->lines, line);
	}
}

static int by_line(const void *a, const void *b)
{
	const struct annotated_line *first = a, *second = b;

	return COMPARE(first->file, second->file) ?: COMPARE(first->line, second->line);
}

static void merge_lines(struct annotation *annotation)
{
	struct annotated_line *lines = annotation->lines.items;
	struct tally *tallies = annotation->tallies.items;
	uint32_t kept = 0;

	array_sort(&annotation->lines, by_line);
	for_each(line, &annotation->lines) {
		if (!kept || by_line(&lines[kept - 1], line))
			lines[kept++] = *line;
		else if (!lines[kept - 1].tallies)
			lines[kept - 1].tallies = line->tallies;
		else
			for (uint32_t i = 0; i < annotation->annotator->columns.count; i++)
				tally_add(&tallies[lines[kept - 1].tallies + i],
					  &tallies[line->tallies + i]);
	}
	annotation->lines.count = kept;
}

static void add_instruction(struct builder *builder, uint64_t address,
			    const struct instruction *instruction, uint32_t scope_row)
{
	uint32_t shown = builder->totals->shown_scopes[scope_row];
	const struct scope *scope = &builder->names->scopes.items[shown];
	struct annotated_instruction row = { .address = address,
					     .instruction = *instruction,
					     .part = builder->annotation->parts.count,
					     .folded = shown != scope_row };

	if (scope->file && scope->line) {
		row.file = file_for(builder, scope->file);
		row.line = scope->line;
	}
	if (scope->inlined_at)
		row.inlined = recording_text(builder->recording,
					     builder->names->functions.items[scope->function].name);
	array_push(&builder->annotation->instructions, row);
}

static void decode_body(struct builder *builder, const struct body *body)
{
	struct decoder **decoder = &builder->annotation->annotator->decoders[body->is_32_bit];
	const uint8_t *code = builder->names->code.items + body->code;
	const struct line *lines = builder->names->lines.items + body->first_line;
	uint32_t next_line = 0, scope = 0;
	struct instruction instruction;

	if (!*decoder)
		*decoder = decoder_new(body->is_32_bit);
	for (uint32_t at = 0; at < body->code_size; at += instruction.length) {
		while (next_line < body->line_count && lines[next_line].offset <= at)
			scope = lines[next_line++].scope;
		decoder_read(*decoder, code + at, body->code_size - at, body->address + at,
			     &instruction);
		add_instruction(builder, body->address + at, &instruction, scope);
	}
}

/* A return address stands for the call before it. */
static uint64_t address_of(const struct builder *builder, uint32_t location)
{
	return builder->names->places.items[location].address -
	       !!(builder->recording->locations.items[location].flags & LOCATION_RETURN);
}

static void list_addresses(struct builder *builder, uint32_t body)
{
	const struct by_function *locations = &builder->totals->body_locations;
	struct annotation *annotation = builder->annotation;
	const struct instruction unknown = { .traits = TRAIT_INVALID };
	uint32_t first = annotation->instructions.count, kept = first;

	for (uint32_t row = locations->first[body]; row; row = locations->next[row])
		add_instruction(builder, address_of(builder, row), &unknown,
				builder->names->places.items[row].scope);
	if (annotation->instructions.count == first)
		return;

	struct annotated_instruction *rows = annotation->instructions.items;

	sort_by_first(rows + first, annotation->instructions.count - first, sizeof(*rows));
	for (uint32_t row = first; row < annotation->instructions.count; row++)
		if (kept == first || rows[kept - 1].address != rows[row].address)
			rows[kept++] = rows[row];
	annotation->instructions.count = kept;
}

static const uint8_t *code_of(const struct annotation *annotation,
			      const struct annotated_part *part)
{
	return annotator_recording(annotation->annotator, part->recording)->names.code.items +
	       part->body->code;
}

const struct annotated_part *annotation_part(const struct annotation *annotation,
					     const struct body *body)
{
	uint32_t found = GPOINTER_TO_UINT(g_hash_table_lookup(annotation->parts_by_body, body));

	return found ? &annotation->parts.items[found - 1] : NULL;
}

/* Parts are in the order of their recordings. */
static const struct annotated_part *same_code_elsewhere(const struct builder *builder,
							const struct body *body)
{
	const struct annotation *annotation = builder->annotation;

	for_each(part, &annotation->parts) {
		const struct recording *owner =
			annotator_recording(annotation->annotator, part->recording);

		if (part->recording == builder->n || !body->code_size)
			break;
		if (identity_same_code(builder->names, body, &owner->names, part->body))
			return part;
	}
	return NULL;
}

static uint32_t part_for(struct builder *builder, uint32_t row)
{
	struct annotation *annotation = builder->annotation;
	const struct body *body = &builder->names->bodies.items[row];
	struct annotated_part part = { .body = body,
				       .recording = builder->n,
				       .symbol = recording_text(builder->recording, body->symbol),
				       .tier = recording_text(builder->recording, body->tier),
				       .first = annotation->instructions.count };
	const struct annotated_part *shared = same_code_elsewhere(builder, body);

	if (shared)
		return shared - annotation->parts.items;
	if (body->code_size)
		decode_body(builder, body);
	else
		list_addresses(builder, row);
	part.end = annotation->instructions.count;
	array_push(&annotation->parts, part);
	return annotation->parts.count - 1;
}

/* The last of a part's instructions that begins at or before an address. */
static struct annotated_instruction *row_covering(const struct annotation *annotation,
						  const struct annotated_part *part,
						  uint64_t address)
{
	struct annotated_instruction *row = &annotation->instructions.items[part->first];
	uint32_t passed = count_up_to(row, part->end - part->first, sizeof(*row), address);

	return row + MAX(passed, 1) - 1;
}

static void add_body(struct builder *builder, uint32_t body)
{
	const struct code_totals *totals = builder->totals;
	uint32_t number = part_for(builder, body);
	const struct annotated_part *part = &builder->annotation->parts.items[number];
	uint64_t shift = part->body->address - builder->names->bodies.items[body].address;

	g_hash_table_insert(builder->annotation->parts_by_body,
			    (void *)&builder->names->bodies.items[body],
			    GUINT_TO_POINTER(number + 1));
	for (uint32_t row = totals->body_locations.first[body]; row;
	     row = totals->body_locations.next[row])
		add_tallies(
			builder,
			&row_covering(builder->annotation, part, address_of(builder, row) + shift)
				 ->tallies,
			totals->of_location, row);
}

static void add_recording(struct annotation *annotation, uint32_t n)
{
	const struct code_totals *totals = &annotation->annotator->totals.items[n];
	struct builder builder = { .annotation = annotation,
				   .n = n,
				   .function = annotation->listed->rows[n],
				   .totals = totals,
				   .recording = totals->recording,
				   .names = &totals->recording->names };
	const struct function *function = &builder.names->functions.items[builder.function];

	if (function->file) {
		uint32_t own = file_for(&builder, function->file);

		annotation->files.items[own].declared_at = function->line;
	}
	for (uint32_t row = totals->bodies.first[builder.function]; row;
	     row = totals->bodies.next[row])
		add_body(&builder, row);
	add_lines(&builder);
}

void annotation_init(struct annotation *annotation, struct annotator *annotator,
		     const struct listed_function *listed)
{
	*annotation = (struct annotation){ .annotator = annotator,
					   .listed = listed,
					   .parts_by_body = g_hash_table_new(NULL, NULL) };
	array_resize(&annotation->tallies, MAX(annotator->columns.count, 1));
	for (uint32_t n = 0; n < annotator->totals.count; n++)
		if (listed->rows[n])
			add_recording(annotation, n);
	merge_lines(annotation);
}

void annotation_free(struct annotation *annotation)
{
	array_free(&annotation->files);
	array_free(&annotation->lines);
	array_free(&annotation->parts);
	g_clear_pointer(&annotation->parts_by_body, g_hash_table_unref);
	array_free(&annotation->instructions);
	array_free(&annotation->tallies);
}

const struct annotated_instruction *annotation_target(const struct annotation *annotation,
						      const struct annotated_instruction *row)
{
	const struct annotated_part *own = &annotation->parts.items[row->part];
	uint64_t target = row->instruction.target;

	if (!(row->instruction.traits & TRAIT_DIRECT) || row->instruction.flow == FLOW_CALL)
		return NULL;
	if (target - own->body->address >= own->body->code_size) {
		const struct annotated_part *found = NULL;

		for_each(part, &annotation->parts)
			if (part->recording == own->recording &&
			    target - part->body->address < part->body->code_size)
				found = part;
		own = found;
	}
	row = own ? row_covering(annotation, own, target) : NULL;
	return row && row->address == target ? row : NULL;
}

static const char *label_at(const struct annotation *annotation, uint32_t n, uint32_t function,
			    uint64_t address)
{
	const struct recording *recording = annotator_recording(annotation->annotator, n);
	label_table *labels = &annotation->annotator->labels.items[n];
	struct label key = { .address = address,
			     .module = recording->names.functions.items[function].module };

	for (uint32_t row = labels->count; row < recording->names.labels.count; row++)
		array_push(labels, recording->names.labels.items[row]);

	uint32_t found = table_find_key(labels, &key, offsetof(struct label, name));

	return found == TABLE_ABSENT ? "" : recording_text(recording, labels->items[found].name);
}

void annotator_append_name(const struct annotator *annotator, const char *name, GString *out)
{
	g_autofree char *shortened =
		annotator->shortens_names && strchr(name, '<') ? short_name(name) : NULL;

	g_string_append(out, shortened ?: name);
}

void annotation_disassemble(const struct annotation *annotation,
			    const struct annotated_instruction *row, enum syntax syntax,
			    GString *out)
{
	const struct annotated_part *part = &annotation->parts.items[row->part];
	const struct annotated_instruction *target = annotation_target(annotation, row);
	const struct body *body = part->body;
	uint64_t at = row->address - body->address;
	const char *name = "";

	if (!body->code_size)
		return;
	g_string_append(out,
			instruction_format(code_of(annotation, part) + at, body->code_size - at,
					   row->address, body->is_32_bit, syntax)
				.text);
	if (row->instruction.traits & TRAIT_REFERS && row->instruction.traits & TRAIT_RELATIVE)
		g_string_append_printf(out, "  # %#" PRIx64, row->instruction.target);
	if (target && target->part != row->part)
		name = annotation->parts.items[target->part].symbol;
	else if (!target && row->instruction.traits & (TRAIT_DIRECT | TRAIT_REFERS))
		name = label_at(annotation, part->recording, body->function,
				row->instruction.target);
	if (!*name)
		return;
	annotator_append_name(annotation->annotator, name, g_string_append(out, " <"));
	g_string_append_c(out, '>');
}
