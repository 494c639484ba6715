#include "compare/diff.h"

#include <stdbool.h>

#include "base/pool.h"

/* The search keeps the square of this many numbers. */
enum { MOST_EDITS = 2000 };

struct text {
	uint32_t *lines; /* equal lines have equal numbers */
	int count;
};

/* Myers's search: for each number of edits and each diagonal x - y, the furthest x reached. */
typedef ARRAY(int) frontier;

static struct text number_lines(struct pool *pool, char *const *lines)
{
	int count = g_strv_length((char **)lines);
	struct text text = { .lines = g_new0(uint32_t, count), .count = count };
	g_autoptr(GString) bare = g_string_new(NULL);

	for (int i = 0; i < count; i++) {
		g_string_truncate(bare, 0);
		for (const char *at = lines[i]; *at; at++)
			if (!g_ascii_isspace(*at))
				g_string_append_c(bare, *at);
		text.lines[i] = pool_intern(pool, bare->str);
	}
	return text;
}

static int *furthest(const frontier *reached, int edits, int diagonal)
{
	return &reached->items[edits * edits + edits + diagonal];
}

/* Where the last edit leaves a path on this diagonal. *from is the diagonal that it came from. */
static int after_edit(const frontier *reached, int edits, int diagonal, int *from)
{
	if (!edits)
		return 0;

	bool inserts = diagonal == -edits ||
		       (diagonal != edits && *furthest(reached, edits - 1, diagonal - 1) <
						     *furthest(reached, edits - 1, diagonal + 1));

	*from = inserts ? diagonal + 1 : diagonal - 1;
	return *furthest(reached, edits - 1, *from) + !inserts;
}

/* The fewest edits, or -1. */
static int search(frontier *reached, struct text a, struct text b)
{
	for (int edits = 0, from; edits <= MOST_EDITS; edits++) {
		array_resize(reached, (edits + 1) * (edits + 1));
		for (int diagonal = -edits; diagonal <= edits; diagonal += 2) {
			int x = after_edit(reached, edits, diagonal, &from);

			while (x < a.count && x - diagonal < b.count &&
			       a.lines[x] == b.lines[x - diagonal])
				x++;
			*furthest(reached, edits, diagonal) = x;
			if (x == a.count && x - diagonal == b.count)
				return edits;
		}
	}
	return -1;
}

static void mark_unchanged(const frontier *reached, int edits, int diagonal, uint32_t *origins)
{
	for (int from = 0; edits >= 0; edits--, diagonal = from)
		for (int x = after_edit(reached, edits, diagonal, &from);
		     x < *furthest(reached, edits, diagonal); x++)
			origins[x - diagonal] = x + 1;
}

static void pair_edited(uint32_t *origins, int before_count, int after_count)
{
	for (int line = 0, end; line < after_count; line = end + 1) {
		for (end = line; end < after_count && !origins[end];)
			end++;

		uint32_t origin = line ? origins[line - 1] + 1 : 1;
		uint32_t limit = end < after_count ? origins[end] : before_count + 1u;

		while (line < end && origin < limit)
			origins[line++] = origin++;
	}
}

uint32_t *diff_origins(char *const *before, char *const *after)
{
	struct pool pool;
	frontier reached = { 0 };

	pool_init(&pool);

	struct text a = number_lines(&pool, before), b = number_lines(&pool, after);
	int edits = search(&reached, a, b);
	uint32_t *origins = edits < 0 ? NULL : g_new0(uint32_t, b.count + 1);

	if (origins) {
		mark_unchanged(&reached, edits, a.count - b.count, origins);
		pair_edited(origins, a.count, b.count);
	}
	array_free(&reached);
	g_free(a.lines);
	g_free(b.lines);
	pool_free(&pool);
	return origins;
}
