#include "resolve/jit/lines.h"

#include "base/sort.h"

void code_lines_add(struct code_lines *table, uint32_t offset, const struct position *positions,
		    uint32_t depth)
{
	if (table->stretches.count && array_last(&table->stretches)->offset > offset)
		return;
	if (table->stretches.count && array_last(&table->stretches)->offset == offset)
		table->stretches.count--;
	array_push(&table->stretches,
		   (struct line_stretch){ offset, table->positions.count, depth });
	for (uint32_t i = 0; i < depth; i++)
		array_push(&table->positions, positions[i]);
}

unsigned code_lines_find(const struct code_lines *table, uint64_t start, uint64_t address,
			 struct position found[MOST_INLINE_DEPTH], uint64_t *end)
{
	if (!table->stretches.items)
		return 0;

	uint32_t next = array_count_up_to(&table->stretches, address - start);
	struct line_stretch stretch =
		next ? table->stretches.items[next - 1] : (struct line_stretch){ 0 };

	if (next < table->stretches.count)
		*end = MIN(*end, start + table->stretches.items[next].offset);
	for (uint32_t i = 0; i < stretch.depth; i++)
		found[i] = table->positions.items[stretch.first + i];
	return stretch.depth;
}

void code_lines_free(struct code_lines *table)
{
	array_free(&table->stretches);
	array_free(&table->positions);
}

struct line_entry {
	uint64_t offset;
	struct position position;
};

void lines_from_jitdump(struct code_lines *table, const struct announcement *code)
{
	static const char as_before[] = "\xff";
	struct cursor entries = span_cursor(code->lines);
	uint64_t base = cursor_u64(&entries);
	ARRAY(struct line_entry) found = { 0 };
	struct line_entry entry = { 0 };

	for (uint64_t count = cursor_u64(&entries); count && !entries.overrun; count--) {
		entry.offset = cursor_u64(&entries) - base;
		entry.position.line = cursor_u32(&entries);
		cursor_u32(&entries); /* the column */

		const char *file = cursor_string(&entries);

		if (strcmp(file, as_before) != 0)
			entry.position.file = *file ? file : NULL;
		if (!entries.overrun && entry.offset < code->size)
			array_push(&found, entry);
	}
	array_sort_by_first(&found);
	for_each(sorted, &found)
		code_lines_add(table, sorted->offset, &sorted->position, !!sorted->position.file);
	array_free(&found);
}

static bool read_frame(struct line_context *context, const struct announcement *code,
		       struct cursor *frames, struct position *position)
{
	uint64_t number = (uint64_t)code->first_function + cursor_u32(frames);
	uint32_t line = cursor_u32(frames);

	if (number >= context->all->functions.count)
		return false;

	const struct announced_function *function = &context->all->functions.items[number];

	*position = (struct position){ function->name, *function->file ? function->file : NULL,
				       *function->file ? line : 0 };
	return true;
}

/* Parsing a name is slow, and a method has the same few in all its frames. */
static const char *shown_name(struct line_context *context, GHashTable *shown, const char *name)
{
	if (!g_hash_table_contains(shown, name))
		g_hash_table_insert(shown, (void *)name,
				    (void *)jit_name_parse(&context->strings, name).function);
	return g_hash_table_lookup(shown, name);
}

void lines_from_frames(struct code_lines *table, struct line_context *context,
		       const struct announcement *code)
{
	g_autoptr(GHashTable) shown = g_hash_table_new(NULL, NULL);
	struct cursor stretches = span_cursor(code->frames);
	struct position positions[MOST_INLINE_DEPTH];
	uint32_t start = 0;

	while (cursor_left(&stretches)) {
		uint32_t end = cursor_u32(&stretches), depth = cursor_u32(&stretches), read = 0;
		struct cursor frames = cursor_split(&stretches, 2 * sizeof(uint32_t) * depth);

		if (stretches.overrun || end <= start)
			continue;
		while (depth <= MOST_INLINE_DEPTH && read < depth &&
		       read_frame(context, code, &frames, &positions[read]))
			read++;
		for (uint32_t i = 0; i < read; i++)
			positions[i].function =
				i + 1 < depth ? shown_name(context, shown, positions[i].function)
					      : NULL;
		code_lines_add(table, start, positions, read == depth ? depth : 0);
		start = end;
	}
	code_lines_add(table, start, NULL, 0);
}
