#include "resolve/jit/lines.h"

#include "base/sort.h"

/* V8 allows for the ELF header that `perf inject` would put before the code. */
enum { V8_LINE_BIAS = 0x40 };
/* Node 20 writes each path from freed memory, so this much of its beginning may be anything. */
enum { V8_SPOILED_BYTES = 16 };
enum { RECORD_ALIGNMENT = 8, LINE_ENTRY_BYTES = 16 };

void line_table_add(struct line_table *table, uint32_t offset, const struct position *positions,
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

void line_table_free(struct line_table *table)
{
	array_free(&table->stretches);
	array_free(&table->positions);
}

/* A path ends at the NUL that the next entry or the end of the record follows. */
static struct span take_v8_path(struct cursor *entries, uint64_t base, uint32_t code_size)
{
	struct span path = { entries->at };

	while (cursor_string(entries), !entries->overrun) {
		struct cursor next = *entries;

		path.size = entries->at - 1 - (const uint8_t *)path.bytes;
		if (path.size >= V8_SPOILED_BYTES || cursor_left(&next) < RECORD_ALIGNMENT ||
		    cursor_u64(&next) - base <= code_size)
			break;
	}
	return path;
}

static bool could_be(struct span spoiled, const char *script)
{
	return strlen(script) == spoiled.size &&
	       (spoiled.size <= V8_SPOILED_BYTES ||
		!memcmp(script + V8_SPOILED_BYTES, (const char *)spoiled.bytes + V8_SPOILED_BYTES,
			spoiled.size - V8_SPOILED_BYTES));
}

static void list_scripts(struct line_context *context)
{
	g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);

	array_push(&context->scripts, "");
	for_each(code, &context->all->code) {
		g_autofree char *text = g_strndup(code->name.bytes, code->name.size);
		const char *script = jit_name_parse(&context->strings, text).script;

		if (script && g_hash_table_add(listed, (void *)script))
			array_push(&context->scripts, script);
	}
}

/* The function's own script if that fits, or else the only one that does: inlined code's. */
static const char *recover_script(struct line_context *context, struct span path, const char *own)
{
	const char *found = NULL;

	if (own && could_be(path, own))
		return own;
	if (!context->scripts.count)
		list_scripts(context);
	for_each(script, &context->scripts) {
		if (!could_be(path, *script))
			continue;
		if (!memcmp(*script, path.bytes, path.size))
			return *script;
		found = found ? "" : *script;
	}
	return found;
}

static const char *take_v8_file(struct line_context *context, struct cursor *entries, uint64_t base,
				uint32_t code_size, const struct jit_name *name)
{
	struct span path = take_v8_path(entries, base, code_size);

	return script_path(&context->strings, recover_script(context, path, name->script));
}

struct line_entry {
	uint64_t key; /* the offset, then the order in the record */
	struct position position;
};

void lines_from_jitdump(struct line_table *table, struct line_context *context,
			const struct announcement *code, const struct jit_name *name)
{
	bool is_v8 = name->dialect == DIALECT_V8;
	struct cursor entries = span_cursor(code->lines);
	uint64_t base = cursor_u64(&entries) + (is_v8 ? V8_LINE_BIAS : 0);
	uint64_t count = cursor_u64(&entries);
	ARRAY(struct line_entry) found = { 0 };
	struct position position = { 0 };

	/* For its lower tiers V8 gives offsets in bytecode as if they were in machine code. */
	if (is_v8 && (!g_strcmp0(name->tier, "interpreted") || !g_strcmp0(name->tier, "baseline")))
		return;
	while (count-- && cursor_left(&entries) > LINE_ENTRY_BYTES) {
		uint64_t offset = cursor_u64(&entries) - base;
		const char *file;

		position.line = cursor_u32(&entries);
		cursor_u32(&entries); /* the column */
		if (is_v8)
			position.file = take_v8_file(context, &entries, base, code->size, name);
		else if (strcmp(file = cursor_string(&entries), "\xff") != 0) /* "as before" */
			position.file = *file ? file : NULL;
		if (!entries.overrun && offset < code->size)
			array_push(&found,
				   (struct line_entry){ offset << 32 | found.count, position });
	}
	array_sort_by_first(&found);
	for_each(entry, &found)
		line_table_add(table, entry->key >> 32, &entry->position, !!entry->position.file);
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

void lines_from_frames(struct line_table *table, struct line_context *context,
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
		line_table_add(table, start, positions, read == depth ? depth : 0);
		start = end;
	}
	line_table_add(table, start, NULL, 0);
}
