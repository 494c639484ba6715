/*
 * V8 gives inlined code its own line and column, but not its path: Node 18 and 20 give the outer
 * function's, and 26 that of the entry before. Baseline code has nothing inlined, so its tables
 * tell whose each line and column is.
 */
#include "resolve/jit/lines.h"
#include "system/file.h"
#include "system/safe_open.h"

/* V8 allows for the ELF header that `perf inject` would put before the code. */
enum { LINE_BIAS = 0x40 };
/* Node 20 writes each path from freed memory, so this much of its beginning may be anything. */
enum { SPOILED_BYTES = 16 };
enum { RECORD_ALIGNMENT = 8, LARGEST_SCRIPT = 16 << 20 };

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
	GHashTable *scripts; /* the lines of each file; none if it cannot be read */
};

struct entries {
	struct cursor cursor;
	uint64_t base, left;
	uint32_t code_size;
	const char *path; /* of the entry last read */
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

	entries->path = (const char *)start;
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
	context->v8->scripts =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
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
	g_hash_table_unref(index->scripts);
	g_free(index);
}

static bool owns(struct v8_index *index, const struct jit_name *name, struct spot spot)
{
	struct owned_spot key = owned_by(name, spot);

	return table_find_key(&index->owned, &key, sizeof(key)) != TABLE_ABSENT;
}

static GPtrArray *script_lines(struct v8_index *index, const char *file)
{
	GPtrArray *lines = g_hash_table_lookup(index->scripts, file);

	if (lines)
		return lines;

	AUTO_CLOSE int fd = *file == '/' ? file_open_regular(file) : -1;
	g_autoptr(GBytes) bytes = guarded_read(fd, LARGEST_SCRIPT);
	g_autofree char *text =
		bytes ? g_strndup(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)) : NULL;

	lines = g_ptr_array_new_with_free_func(g_free);
	for (char *rest = text; rest;)
		g_ptr_array_add(lines, g_strdup(strsep(&rest, "\n")));
	g_hash_table_insert(index->scripts, (void *)file, lines);
	return lines;
}

/* False if the file's text rules out that an expression begins there. */
static bool fits_script(struct v8_index *index, const char *file, struct spot spot)
{
	const GPtrArray *lines = script_lines(index, file);

	if (spot.line - 1 >= lines->len)
		return !lines->len;

	const char *line = lines->pdata[spot.line - 1];
	uint32_t at = spot.column - 1;

	if (!g_str_is_ascii(line))
		return true;
	return at <= strlen(line) && line[at] != ' ' &&
	       !(at && g_ascii_isalnum(line[at - 1]) && g_ascii_isalnum(line[at]));
}

/* Only a record with several whole paths has any but the function's own. */
static bool names_other_files(struct line_context *context, struct entries entries, const char *own)
{
	bool has_own = false, has_other = false;
	struct spot spot;
	uint64_t offset;

	while (next_entry(&entries, &offset, &spot)) {
		const char *path = script_path(&context->strings, entries.path);

		if (!path || !g_utf8_validate(path, -1, NULL) ||
		    (*path != '/' && !g_str_has_prefix(path, "node:")))
			return false;
		*(path == own ? &has_own : &has_other) = true;
	}
	return has_own && has_other;
}

/* Returns the depth. `hint` is the file that V8 means, if it says. It never gives the call's line.
 */
static uint32_t place_spot(struct v8_index *index, const struct jit_name *name, struct spot spot,
			   const char *hint, struct position positions[2])
{
	uint32_t row = table_find_key(&index->claims, &spot, sizeof(spot));
	const struct claim *claim = row == TABLE_ABSENT ? NULL : &index->claims.items[row];
	const char *claimed = claim ? claim->position.file : NULL;
	bool might_be_own = !hint && spot.line >= name->line &&
			    !owns(index, name, (struct spot){ name->line, name->column }) &&
			    fits_script(index, name->file, spot);

	positions[0] = (struct position){ .file = hint ?: name->file, .line = spot.line };
	if (owns(index, name, spot) || (hint && hint != claimed) ||
	    (might_be_own && (!claim || claim->is_builtin)))
		return fits_script(index, positions[0].file, spot) || !hint;
	if (might_be_own || !claimed)
		return 0;
	positions[0] = claim->position;
	positions[1] = (struct position){ .file = name->file };
	return claim->position.function ? 2 : 1;
}

void lines_from_v8(struct code_lines *table, struct line_context *context,
		   const struct announcement *code, const struct jit_name *name)
{
	struct entries entries = entries_of(code);
	struct position positions[2];
	struct spot spot;
	uint64_t offset;

	/* For its lower tiers V8 gives offsets in bytecode as if they were in machine code. */
	if (!name->file || (g_strcmp0(name->tier, "optimized") && g_strcmp0(name->tier, "maglev")))
		return;

	bool has_hints = names_other_files(context, entries, name->file);

	while (next_entry(&entries, &offset, &spot)) {
		struct entries after = entries;
		const char *hint =
			has_hints && next_entry(&after, &(uint64_t){ 0 }, &(struct spot){ 0 })
				? script_path(&context->strings, after.path)
				: NULL;

		if (offset < code->size)
			code_lines_add(table, offset, positions,
				       place_spot(index_of(context), name, spot, hint, positions));
	}
}
