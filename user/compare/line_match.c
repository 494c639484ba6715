#include "compare/line_match.h"

#include "compare/diff.h"

/* In a key's line: the new side alone has it, and the rest is its number there. */
#define NEW_ONLY (UINT32_C(1) << 31)

/* One version of a source file. */
struct file_version {
	uint32_t path, hash; /* the key */
	GStrv lines; /* NULL if its text is not at hand */
	uint32_t line_count;
};

struct edit {
	uint32_t versions[SIDES]; /* the key */
	uint32_t *origins; /* see diff_origins */
};

/* The part of one function that lies in one file. */
struct passage {
	uint32_t identity;
	uint32_t file; /* its base name; 0 for the function's own file, whatever that is called */
	uint32_t versions[SIDES];
	uint32_t declared[SIDES]; /* the function's line, in its own file */
	const uint32_t *origins;
};

struct line_matcher {
	const struct search_paths *search;
	struct pool strings;
	TABLE(struct file_version) files;
	TABLE(struct edit) edits;
	TABLE(struct passage) passages;
};

struct line_matcher *line_matcher_new(const struct search_paths *search)
{
	struct line_matcher *matcher = g_new0(struct line_matcher, 1);

	matcher->search = search;
	pool_init(&matcher->strings);
	array_push(&matcher->files, (struct file_version){ 0 });
	array_push(&matcher->passages, (struct passage){ .identity = UINT32_MAX });
	return matcher;
}

void line_matcher_free(struct line_matcher *matcher)
{
	for_each(version, &matcher->files)
		g_strfreev(version->lines);
	for_each(edit, &matcher->edits)
		g_free(edit->origins);
	table_free(&matcher->files);
	table_free(&matcher->edits);
	table_free(&matcher->passages);
	pool_free(&matcher->strings);
	g_free(matcher);
}

static uint32_t find_version(struct line_matcher *matcher, const struct recording *recording,
			     uint32_t module, uint32_t file)
{
	struct file_version wanted = {
		.path = pool_intern(&matcher->strings, recording_text(recording, file)),
		.hash = pool_intern(&matcher->strings, source_hash(recording, module, file))
	};
	uint32_t known = matcher->files.count;
	uint32_t row =
		table_intern_key(&matcher->files, &wanted, offsetof(struct file_version, lines));
	struct file_version *version = &matcher->files.items[row];

	if (row == known) {
		version->lines = source_lines(recording, module, file, matcher->search, NULL);
		version->line_count = version->lines ? g_strv_length(version->lines) : 0;
	}
	return row;
}

static const uint32_t *find_origins(struct line_matcher *matcher, const struct passage *passage)
{
	struct edit wanted = { .versions = { passage->versions[BASE], passage->versions[NEW] } };
	GStrv before = matcher->files.items[wanted.versions[BASE]].lines;
	GStrv after = matcher->files.items[wanted.versions[NEW]].lines;
	uint32_t known = matcher->edits.count;
	uint32_t row = table_intern_key(&matcher->edits, &wanted, sizeof(wanted.versions));

	if (row == known && before && after)
		matcher->edits.items[row].origins = diff_origins(before, after);
	return matcher->edits.items[row].origins;
}

/* Without the texts, lines match by their distance from the function's first. */
static int64_t shift(const struct passage *passage)
{
	if (!passage->declared[BASE] || !passage->declared[NEW])
		return 0;
	return (int64_t)passage->declared[NEW] - passage->declared[BASE];
}

static uint32_t base_line(const struct line_matcher *matcher, const struct passage *passage,
			  uint32_t line)
{
	if (!passage->versions[BASE])
		return 0;
	if (!passage->origins)
		return MAX(line - shift(passage), 0);
	if (line > matcher->files.items[passage->versions[NEW]].line_count)
		return 0;
	return passage->origins[line - 1];
}

static uint32_t new_line(const struct line_matcher *matcher, const struct passage *passage,
			 uint32_t line)
{
	if (!passage->versions[NEW])
		return 0;
	if (!passage->origins)
		return MAX(line + shift(passage), 0);
	for (uint32_t i = 0; i < matcher->files.items[passage->versions[NEW]].line_count; i++)
		if (passage->origins[i] == line)
			return i + 1;
	return 0;
}

struct line_key line_matcher_key(struct line_matcher *matcher, enum side side,
				 const struct recording *recording, const struct scope *scope,
				 const struct function *owner, uint32_t identity)
{
	if (!scope->line || !scope->file || scope->line & NEW_ONLY)
		return (struct line_key){ 0 };

	bool own_file = scope->file == owner->file;
	g_autofree char *name =
		own_file ? NULL : g_path_get_basename(recording_text(recording, scope->file));
	struct passage wanted = { .identity = identity,
				  .file = pool_intern(&matcher->strings, name) };
	uint32_t row =
		table_intern_key(&matcher->passages, &wanted, offsetof(struct passage, versions));
	struct passage *passage = &matcher->passages.items[row];

	if (!passage->versions[side]) {
		passage->versions[side] =
			find_version(matcher, recording, owner->module, scope->file);
		passage->declared[side] = own_file ? owner->line : 0;
		if (side == NEW)
			passage->origins = find_origins(matcher, passage);
	}
	if (side == BASE)
		return (struct line_key){ .passage = row, .line = scope->line };
	return (struct line_key){ .passage = row,
				  .line = base_line(matcher, passage, scope->line)
						  ?: scope->line | NEW_ONLY };
}

struct source_line line_matcher_line(const struct line_matcher *matcher, struct line_key key,
				     enum side side)
{
	const struct passage *passage = &matcher->passages.items[key.passage];
	const struct file_version *version = &matcher->files.items[passage->versions[side]];
	uint32_t line = key.line & ~NEW_ONLY;

	if (key.line & NEW_ONLY)
		line = side == NEW ? line : 0;
	else if (side == NEW)
		line = new_line(matcher, passage, line);
	if (!line)
		return (struct source_line){ 0 };
	return (struct source_line){ .file = pool_text(&matcher->strings, version->path),
				     .line = line,
				     .text = line <= version->line_count ? version->lines[line - 1]
									 : NULL };
}
