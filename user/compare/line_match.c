#include "compare/line_match.h"

#include "compare/diff.h"

/* In a key's line: the new side alone has it, and the rest is its number there. */
#define NEW_ONLY (UINT32_C(1) << 31)

/* One version of a source file. */
struct edition {
	uint32_t path, hash; /* the key */
	GStrv lines; /* NULL if its text is not at hand */
	uint32_t line_count;
};

struct edit {
	uint32_t editions[SIDES]; /* the key */
	uint32_t *origins; /* see diff_origins */
};

/* The part of one function that lies in one file. */
struct passage {
	uint32_t identity;
	uint32_t file; /* its base name; 0 for the function's own file, whatever that is called */
	uint32_t editions[SIDES];
	uint32_t declared[SIDES]; /* the function's line, in its own file */
	const uint32_t *origins;
};

struct editions {
	const struct search_paths *search;
	struct pool strings;
	TABLE(struct edition) files;
	TABLE(struct edit) edits;
	TABLE(struct passage) passages;
};

struct editions *editions_new(const struct search_paths *search)
{
	struct editions *editions = g_new0(struct editions, 1);

	editions->search = search;
	pool_init(&editions->strings);
	array_push(&editions->files, (struct edition){ 0 });
	array_push(&editions->passages, (struct passage){ .identity = UINT32_MAX });
	return editions;
}

void editions_free(struct editions *editions)
{
	for_each(edition, &editions->files)
		g_strfreev(edition->lines);
	for_each(edit, &editions->edits)
		g_free(edit->origins);
	table_free(&editions->files);
	table_free(&editions->edits);
	table_free(&editions->passages);
	pool_free(&editions->strings);
	g_free(editions);
}

static uint32_t find_edition(struct editions *editions, const struct recording *recording,
			     uint32_t module, uint32_t file)
{
	struct edition wanted = { pool_intern(&editions->strings, recording_text(recording, file)),
				  pool_intern(&editions->strings,
					      source_hash(recording, module, file)) };
	uint32_t known = editions->files.count;
	uint32_t row = table_intern_key(&editions->files, &wanted, offsetof(struct edition, lines));
	struct edition *edition = &editions->files.items[row];

	if (row == known) {
		edition->lines = source_lines(recording, module, file, editions->search, NULL);
		edition->line_count = edition->lines ? g_strv_length(edition->lines) : 0;
	}
	return row;
}

static const uint32_t *find_origins(struct editions *editions, const struct passage *passage)
{
	struct edit wanted = { { passage->editions[BASE], passage->editions[NEW] } };
	GStrv before = editions->files.items[wanted.editions[BASE]].lines;
	GStrv after = editions->files.items[wanted.editions[NEW]].lines;
	uint32_t known = editions->edits.count;
	uint32_t row = table_intern_key(&editions->edits, &wanted, sizeof(wanted.editions));

	if (row == known && before && after)
		editions->edits.items[row].origins = diff_origins(before, after);
	return editions->edits.items[row].origins;
}

/* Without the texts, lines match by their distance from the function's first. */
static int64_t shift(const struct passage *passage)
{
	if (!passage->declared[BASE] || !passage->declared[NEW])
		return 0;
	return (int64_t)passage->declared[NEW] - passage->declared[BASE];
}

static uint32_t base_line(const struct editions *editions, const struct passage *passage,
			  uint32_t line)
{
	if (!passage->editions[BASE])
		return 0;
	if (!passage->origins)
		return MAX(line - shift(passage), 0);
	if (line > editions->files.items[passage->editions[NEW]].line_count)
		return 0;
	return passage->origins[line - 1];
}

static uint32_t new_line(const struct editions *editions, const struct passage *passage,
			 uint32_t line)
{
	if (!passage->editions[NEW])
		return 0;
	if (!passage->origins)
		return MAX(line + shift(passage), 0);
	for (uint32_t i = 0; i < editions->files.items[passage->editions[NEW]].line_count; i++)
		if (passage->origins[i] == line)
			return i + 1;
	return 0;
}

struct line_key editions_key(struct editions *editions, enum side side,
			     const struct recording *recording, const struct scope *scope,
			     const struct function *owner, uint32_t identity)
{
	if (!scope->line || !scope->file || scope->line & NEW_ONLY)
		return (struct line_key){ 0 };

	bool own_file = scope->file == owner->file;
	g_autofree char *name =
		own_file ? NULL : g_path_get_basename(recording_text(recording, scope->file));
	struct passage wanted = { identity, pool_intern(&editions->strings, name) };
	uint32_t row =
		table_intern_key(&editions->passages, &wanted, offsetof(struct passage, editions));
	struct passage *passage = &editions->passages.items[row];

	if (!passage->editions[side]) {
		passage->editions[side] =
			find_edition(editions, recording, owner->module, scope->file);
		passage->declared[side] = own_file ? owner->line : 0;
		if (side == NEW)
			passage->origins = find_origins(editions, passage);
	}
	if (side == BASE)
		return (struct line_key){ row, scope->line };
	return (struct line_key){ row, base_line(editions, passage, scope->line)
					       ?: scope->line | NEW_ONLY };
}

struct source_line editions_line(const struct editions *editions, struct line_key key,
				 enum side side)
{
	const struct passage *passage = &editions->passages.items[key.passage];
	const struct edition *edition = &editions->files.items[passage->editions[side]];
	uint32_t line = key.line & ~NEW_ONLY;

	if (key.line & NEW_ONLY)
		line = side == NEW ? line : 0;
	else if (side == NEW)
		line = new_line(editions, passage, line);
	if (!line)
		return (struct source_line){ 0 };
	return (struct source_line){ pool_text(&editions->strings, edition->path), line,
				     line <= edition->line_count ? edition->lines[line - 1]
								 : NULL };
}
