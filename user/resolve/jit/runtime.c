/* What runtimes share, and the naming of any other. */
#include "resolve/jit/runtime.h"

#include "base/sort.h"

const char *keep_and_free(struct pool *strings, char *text)
{
	const char *kept = keep_text(strings, text, strlen(text));

	g_free(text);
	return kept;
}

static bool parse_any(struct pool *strings, const char *text, struct jit_name *name)
{
	name->function = keep_text(strings, text, strlen(text));
	return true;
}

const struct runtime_namer other_namer = { .parse = parse_any };

#define NAMER_OF(name, ...) &name##_namer,
const struct runtime_namer *const runtime_namers[] = { RUNTIMES(NAMER_OF) };

struct jit_name jit_name_parse(struct pool *strings, const char *announced)
{
	for_each_runtime(id) {
		struct jit_name name = { .runtime = id };

		if (runtime_namers[id]->parse(strings, announced, &name))
			return name;
	}
	g_assert_not_reached();
}

struct line_entry {
	uint64_t offset;
	struct position position;
};

static void read_lines(struct code_lines *table, const struct announcement *code)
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

	*position = (struct position){ .function = function->name,
				       .file = *function->file ? function->file : NULL,
				       .line = *function->file ? line : 0 };
	return true;
}

static void read_frames(struct code_lines *table, struct line_context *context,
			const struct announcement *code)
{
	struct cursor ranges = span_cursor(code->frames);
	struct position positions[MOST_INLINE_DEPTH];
	uint32_t start = 0;

	while (cursor_left(&ranges)) {
		uint32_t end = cursor_u32(&ranges), depth = cursor_u32(&ranges), read = 0;
		struct cursor frames = cursor_split(&ranges, 2 * sizeof(uint32_t) * depth);

		if (ranges.overrun || end <= start)
			continue;
		while (depth <= MOST_INLINE_DEPTH && read < depth &&
		       read_frame(context, code, &frames, &positions[read]))
			read++;
		for (uint32_t i = 0; i < read; i++)
			positions[i].function =
				i + 1 < depth
					? jit_name_parse(&context->strings, positions[i].function)
						  .function
					: NULL;
		code_lines_add(table, start, positions, read == depth ? depth : 0);
		start = end;
	}
	code_lines_add(table, start, NULL, 0);
}

void lines_from_jitdump(struct code_lines *table, struct line_context *context,
			const struct announcement *code)
{
	if (code->frames.size)
		read_frames(table, context, code);
	else
		read_lines(table, code);
}
