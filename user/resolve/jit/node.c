/*
 * The names and lines of Node's V8.
 *
 * V8 gives inlined code its own line and column, but not its path: Node 18 and 20 give the outer
 * function's, and 26 that of the entry before. Baseline code has nothing inlined, so its tables
 * tell whose each line and column is.
 */
#include "resolve/jit/runtime.h"
#include "system/file.h"
#include "system/host.h"

/* V8 allows for the ELF header that `perf inject` would put before the code. */
enum { LINE_BIAS = 0x40 };
/* Node 20 writes each path from freed memory, so this much of its beginning may be anything. */
enum { SPOILED_BYTES = 16 };
enum { RECORD_ALIGNMENT = 8, LARGEST_SCRIPT = 16 << 20 };

struct line_column {
	uint32_t line, column;
};

/* A line and column in a function. That of its declaration is there if any is. */
struct function_position {
	const char *file;
	struct line_column declared, where;
};

/* Who has a line and column. What several owners differ in is NULL. */
struct owner {
	struct line_column where; /* the key */
	struct position position;
	bool is_builtin;
};

struct v8_index {
	TABLE(struct function_position) owned;
	TABLE(struct owner) owners;
	GHashTable *scripts; /* the lines of each file; none if it cannot be read */
};

struct entries {
	struct cursor cursor;
	uint64_t base, left;
	uint32_t code_size;
	const char *path; /* of the entry last read */
};

/* Where ":NUMBER" begins, if the text before `end` ends so; else `end`. */
static const char *before_number(const char *start, const char *end)
{
	const char *at = end;

	while (at > start && g_ascii_isdigit(at[-1]))
		at--;
	return at < end && at > start && at[-1] == ':' ? at - 1 : end;
}

/* Names and paths may both hold spaces, but a path nearly always begins in one of these ways. */
static const char *space_before_script(const char *text)
{
	for (const char *space = text; (space = strchr(space, ' ')); space++)
		if (space[1] == '/' || g_str_has_prefix(space, " file:"))
			return space;
	return strrchr(text, ' ');
}

/* A script's path may be given as a URL. NULL if it is empty. */
static const char *script_path(struct pool *strings, const char *script)
{
	char *path = script && g_str_has_prefix(script, "file:")
			     ? g_filename_from_uri(script, NULL, NULL)
			     : NULL;

	return path ? keep_and_free(strings, path)
		    : keep_text(strings, script, script ? strlen(script) : 0);
}

/* "JS:*name script:line:column" */
static bool parse(struct pool *strings, const char *text, struct jit_name *name)
{
	static const char *const kinds[] = {
		"JS", "LazyCompile", "Function", "Script", "Eval", NULL
	};
	static const char *const tiers[] = { "interpreted", "baseline", "maglev", "optimized" };
	static const char marks[] = "~^+*";
	g_autofree char *kind = g_strndup(text, strcspn(text, ":"));

	if (!text[strlen(kind)] || !g_strv_contains(kinds, kind))
		return false;
	text += strlen(kind) + 1;
	text += text[0] == 'o' && (text[1] == '+' || text[1] == '*'); /* entered in mid-loop */

	const char *mark = *text ? strchr(marks, *text) : NULL;

	if (mark) {
		name->tier = tiers[mark - marks];
		text += text[1] == '\'' ? 2 : 1;
	}

	const char *end = text + strlen(text), *space = space_before_script(text);
	const char *column = before_number(text, end), *line = before_number(text, column);

	if (!space || line <= space || column == end) {
		name->function = keep_text(strings, text, end - text);
		return name->function;
	}
	name->file = script_path(strings, keep_text(strings, space + 1, line - space - 1));
	name->column = line < column ? strtoul(column + 1, NULL, 10) : 0;
	name->line = strtoul(line + 1, NULL, 10);
	if (space > text) {
		name->function = keep_text(strings, text, space - text);
		return true;
	}

	g_autofree char *base = g_path_get_basename(name->file ? name->file : "script");

	name->function = keep_and_free(strings, g_strdup_printf("(anonymous %s%s)", base, line));
	return true;
}

static struct entries entries_of(const struct announcement *code)
{
	struct entries entries = { .cursor = span_cursor(code->lines), .code_size = code->size };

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

static bool next_entry(struct entries *entries, uint64_t *offset, struct line_column *where)
{
	*offset = cursor_u64(&entries->cursor) - entries->base;
	cursor_copy(&entries->cursor, where, sizeof(*where));
	skip_path(entries);
	return entries->left-- && !entries->cursor.overrun;
}

static struct function_position owned_by(const struct jit_name *name, struct line_column where)
{
	return (struct function_position){ .file = name->file,
					   .declared = { .line = name->line,
							 .column = name->column },
					   .where = where };
}

static bool is_builtin(const struct jit_name *name)
{
	return g_str_has_prefix(name->file, "node:");
}

/* Node's own functions are many and seldom inlined into a program's, so they give way. */
static void add_owner(struct v8_index *index, const struct jit_name *name, struct line_column where)
{
	struct owner owner = { .where = where,
			       .position = { .function = name->function,
					     .file = name->file,
					     .line = where.line,
					     .declared_file = name->file,
					     .declared_line = name->line },
			       .is_builtin = is_builtin(name) };
	struct function_position owned = owned_by(name, where);
	uint32_t row = table_intern_key(&index->owners, &owner, sizeof(where));
	struct owner *known = &index->owners.items[row];

	table_intern_key(&index->owned, &owned, sizeof(owned));
	if (known->is_builtin != owner.is_builtin)
		*known = known->is_builtin ? owner : *known;
	else if (known->position.file != name->file)
		known->position = (struct position){ 0 };
	else if (known->position.function != name->function)
		known->position.function = NULL;
}

static struct v8_index *index_of(struct line_context *context)
{
	if (context->states[RUNTIME_node])
		return context->states[RUNTIME_node];

	struct v8_index *index = context->states[RUNTIME_node] = g_new0(struct v8_index, 1);

	index->scripts = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
	for_each(code, &context->all->code) {
		if (!code->lines.size || !memchr(code->name.bytes, '^', code->name.size))
			continue;

		g_autofree char *text = g_strndup(code->name.bytes, code->name.size);
		struct jit_name name = jit_name_parse(&context->strings, text);
		struct entries entries = entries_of(code);
		struct line_column where = { .line = name.line, .column = name.column };
		uint64_t offset;

		if (!name.file || g_strcmp0(name.tier, "baseline"))
			continue;
		do
			add_owner(index, &name, where);
		while (next_entry(&entries, &offset, &where));
	}
	return index;
}

static void free_index(void *state)
{
	struct v8_index *index = state;

	table_free(&index->owned);
	table_free(&index->owners);
	g_hash_table_unref(index->scripts);
	g_free(index);
}

static bool owns(struct v8_index *index, const struct jit_name *name, struct line_column where)
{
	struct function_position key = owned_by(name, where);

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
static bool fits_script(struct v8_index *index, const char *file, struct line_column where)
{
	const GPtrArray *lines = script_lines(index, file);

	if (where.line - 1 >= lines->len)
		return !lines->len;

	const char *line = lines->pdata[where.line - 1];
	uint32_t at = where.column - 1;

	if (!g_str_is_ascii(line))
		return true;
	return at <= strlen(line) && line[at] != ' ' &&
	       !(at && g_ascii_isalnum(line[at - 1]) && g_ascii_isalnum(line[at]));
}

/* Only a record with several whole paths has any but the function's own. */
static bool names_other_files(struct line_context *context, struct entries entries, const char *own)
{
	bool has_own = false, has_other = false;
	struct line_column where;
	uint64_t offset;

	while (next_entry(&entries, &offset, &where)) {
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
static uint32_t find_positions(struct v8_index *index, const struct jit_name *name,
			       struct line_column where, const char *hint,
			       struct position positions[2])
{
	uint32_t row = table_find_key(&index->owners, &where, sizeof(where));
	const struct owner *owner = row == TABLE_ABSENT ? NULL : &index->owners.items[row];
	const char *owners_file = owner ? owner->position.file : NULL;
	bool might_be_own =
		!hint && where.line >= name->line &&
		!owns(index, name,
		      (struct line_column){ .line = name->line, .column = name->column }) &&
		fits_script(index, name->file, where);

	positions[0] = (struct position){ .file = hint ?: name->file, .line = where.line };
	if (owns(index, name, where) || (hint && hint != owners_file) ||
	    (might_be_own && (!owner || owner->is_builtin)))
		return fits_script(index, positions[0].file, where) || !hint;
	if (might_be_own || !owners_file)
		return 0;
	positions[0] = owner->position;
	positions[1] = (struct position){ .file = name->file };
	return owner->position.function ? 2 : 1;
}

static void read_lines(struct code_lines *table, struct line_context *context,
		       const struct announcement *code, const struct jit_name *name)
{
	struct entries entries = entries_of(code);
	struct position positions[2];
	struct line_column where;
	uint64_t offset;

	/* For its lower tiers V8 gives offsets in bytecode as if they were in machine code. */
	if (!name->file || (g_strcmp0(name->tier, "optimized") && g_strcmp0(name->tier, "maglev")))
		return;

	bool has_hints = names_other_files(context, entries, name->file);

	while (next_entry(&entries, &offset, &where)) {
		struct entries after = entries;
		const char *hint = has_hints && next_entry(&after, &(uint64_t){ 0 },
							   &(struct line_column){ 0 })
					   ? script_path(&context->strings, after.path)
					   : NULL;

		if (offset < code->size)
			code_lines_add(
				table, offset, positions,
				find_positions(index_of(context), name, where, hint, positions));
	}
}

const struct runtime_namer node_namer = { .parse = parse,
					  .read_lines = read_lines,
					  .free_state = free_index };
