/*
 * V8 gives inlined code its own line and column, but the path of the function that it was inlined
 * into. Baseline code has nothing inlined, so its tables tell whose each line and column is.
 */
#include "resolve/jit/lines.h"

/* V8 allows for the ELF header that `perf inject` would put before the code. */
enum { LINE_BIAS = 0x40 };
/* Node 20 writes each path from freed memory, so this much of its beginning may be anything. */
enum { SPOILED_BYTES = 16 };
enum { RECORD_ALIGNMENT = 8 };

struct spot {
	uint32_t line, column;
};

/* A spot in a function. That of its declaration is there if any is. */
struct owned_spot {
	const char *file;
	struct spot declared, spot;
};

/* Who has a spot. What several claimants differ in is NULL. */
struct claim {
	struct spot spot; /* the key */
	struct position position;
	bool is_builtin;
};

struct v8_index {
	TABLE(struct owned_spot) owned;
	TABLE(struct claim) claims;
};

struct entries {
	struct cursor cursor;
	uint64_t base, left;
	uint32_t code_size;
};

static struct entries entries_of(const struct announcement *code)
{
	struct entries entries = { span_cursor(code->lines), .code_size = code->size };

	entries.base = cursor_u64(&entries.cursor) + LINE_BIAS;
	entries.left = cursor_u64(&entries.cursor);
	return entries;
}

/* A path ends at the NUL that the next entry or the end of the record follows. */
static void skip_path(struct entries *entries)
{
	const uint8_t *start = entries->cursor.at;
	struct cursor next;

	do {
		cursor_string(&entries->cursor);
		next = entries->cursor;
	} while (next.at - start <= SPOILED_BYTES && cursor_left(&next) >= RECORD_ALIGNMENT &&
		 cursor_u64(&next) - entries->base > entries->code_size);
}

static bool next_entry(struct entries *entries, uint64_t *offset, struct spot *spot)
{
	*offset = cursor_u64(&entries->cursor) - entries->base;
	cursor_copy(&entries->cursor, spot, sizeof(*spot));
	skip_path(entries);
	return entries->left-- && !entries->cursor.overrun;
}

static struct owned_spot owned_by(const struct jit_name *name, struct spot spot)
{
	return (struct owned_spot){ name->file, { name->line, name->column }, spot };
}

static bool is_builtin(const struct jit_name *name)
{
	return g_str_has_prefix(name->file, "node:");
}

/* Node's own functions are many and seldom inlined into a program's, so they give way. */
static void add_claim(struct v8_index *index, const struct jit_name *name, struct spot spot)
{
	struct claim claim = { spot,
			       { name->function, name->file, spot.line, .declared_file = name->file,
				 .declared_line = name->line },
			       is_builtin(name) };
	struct owned_spot owned = owned_by(name, spot);
	uint32_t row = table_intern_key(&index->claims, &claim, sizeof(spot));
	struct claim *known = &index->claims.items[row];

	table_intern_key(&index->owned, &owned, sizeof(owned));
	if (known->is_builtin != claim.is_builtin)
		*known = known->is_builtin ? claim : *known;
	else if (known->position.file != name->file)
		known->position = (struct position){ 0 };
	else if (known->position.function != name->function)
		known->position.function = NULL;
}

static struct v8_index *index_of(struct line_context *context)
{
	if (context->v8)
		return context->v8;
	context->v8 = g_new0(struct v8_index, 1);
	for_each(code, &context->all->code) {
		if (!code->lines.size || !memchr(code->name.bytes, '^', code->name.size))
			continue;

		g_autofree char *text = g_strndup(code->name.bytes, code->name.size);
		struct jit_name name = jit_name_parse(&context->strings, text);
		struct entries entries = entries_of(code);
		struct spot spot = { name.line, name.column };
		uint64_t offset;

		if (!name.file || g_strcmp0(name.tier, "baseline"))
			continue;
		do
			add_claim(context->v8, &name, spot);
		while (next_entry(&entries, &offset, &spot));
	}
	return context->v8;
}

void v8_index_free(struct v8_index *index)
{
	if (!index)
		return;
	table_free(&index->owned);
	table_free(&index->claims);
	g_free(index);
}

static bool owns(struct v8_index *index, const struct jit_name *name, struct spot spot)
{
	struct owned_spot key = owned_by(name, spot);

	return table_find_key(&index->owned, &key, sizeof(key)) != TABLE_ABSENT;
}

/* Returns the depth. V8 does not say from which line a function was inlined. */
static uint32_t place_spot(struct v8_index *index, const struct jit_name *name, struct spot spot,
			   struct position positions[2])
{
	uint32_t row = table_find_key(&index->claims, &spot, sizeof(spot));
	const struct claim *claim = row == TABLE_ABSENT ? NULL : &index->claims.items[row];
	bool might_be_own = spot.line >= name->line &&
			    !owns(index, name, (struct spot){ name->line, name->column });

	if (owns(index, name, spot) || (might_be_own && (!claim || claim->is_builtin))) {
		positions[0] = (struct position){ .file = name->file, .line = spot.line };
		return 1;
	}
	if (might_be_own || !claim || !claim->position.file)
		return 0;
	positions[0] = claim->position;
	positions[1] = (struct position){ .file = name->file };
	return claim->position.function ? 2 : 1;
}

void lines_from_v8(struct line_table *table, struct line_context *context,
		   const struct announcement *code, const struct jit_name *name)
{
	struct entries entries = entries_of(code);
	struct position positions[2];
	struct spot spot;
	uint64_t offset;

	/* For its lower tiers V8 gives offsets in bytecode as if they were in machine code. */
	if (!name->file || (g_strcmp0(name->tier, "optimized") && g_strcmp0(name->tier, "maglev")))
		return;
	while (next_entry(&entries, &offset, &spot))
		if (offset < code->size)
			line_table_add(table, offset, positions,
				       place_spot(index_of(context), name, spot, positions));
}
