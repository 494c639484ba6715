#include "analyse/contention.h"

#include "profile/keys.h"

/* A line that changes hands now and then, as when a thread moves, is not contended. */
enum { FEWEST_CONTENDED = 5 };

struct search {
	struct contention *contention;
	const struct recording *recording;
	struct key_reader *reader;
};

static void add_hit(void *context, const struct hit *hit)
{
	struct search *search = context;
	const struct detail *access = &search->recording->details.items[hit->sample.detail];

	search->contention->loads += access->level && !access->is_store ? hit->sample.count : 0;
	if (!access->data)
		return;

	struct line_use key = {
		.cache_line = key_reader_value(search->reader, KEY_CACHELINE, hit),
		.offset = search->recording->locations.items[access->data].offset % CACHE_LINE,
		.thread = key_reader_value(search->reader, KEY_THREAD, hit),
		.variable = key_reader_value(search->reader, KEY_VARIABLE, hit),
		.function = key_reader_value(search->reader, KEY_FUNCTION, hit),
		.line = key_reader_value(search->reader, KEY_LINE, hit),
	};
	uint32_t row =
		table_intern_key(&search->contention->uses, &key, offsetof(struct line_use, loads));
	struct line_use *use = &search->contention->uses.items[row];

	*(access->is_store ? &use->stores : &use->loads) += hit->sample.count;
	if (access->level == LEVEL_OTHER_CORE && !access->is_store)
		use->contended += hit->sample.count;
}

static int by_place(const void *left, const void *right)
{
	const struct line_use *a = left, *b = right;

	return COMPARE(a->cache_line, b->cache_line) ?: COMPARE(a->offset, b->offset) ?: COMPARE(a->thread, b->thread) ?: COMPARE(a->line, b->line);
}

static int worst_first(const void *left, const void *right)
{
	const struct contended_line *a = left, *b = right;

	return COMPARE(b->contended, a->contended) ?: COMPARE(a->uses, b->uses);
}

/* One stray look at a neighbour's field, as at the end of a run, does not make sharing true. */
static enum sharing sharing_of(const struct contended_line *line)
{
	uint32_t all = 0, by_others = 0;
	bool several_threads = false;

	for (const struct line_use *use = line->uses; use < line->uses + line->use_count;) {
		uint32_t offset = use->offset, here = 0, by_thread = 0, most = 0;

		for (; use < line->uses + line->use_count && use->offset == offset; use++) {
			by_thread = (here && use->thread == use[-1].thread ? by_thread : 0) +
				    use->loads + use->stores;
			most = MAX(most, by_thread);
			here += use->loads + use->stores;
			several_threads |= use->thread != line->uses->thread;
		}
		all += here;
		by_others += here - most;
	}
	return !several_threads	      ? SHARING_UNKNOWN
	       : by_others > all / 20 ? SHARING_TRUE
				      : SHARING_FALSE;
}

static void list_lines(struct contention *contention)
{
	struct contended_line line = { 0 };

	array_sort(&contention->uses, by_place);
	for_each(use, &contention->uses) {
		line.uses = line.uses ?: use;
		line.use_count++;
		line.contended += use->contended;
		if (use != array_last(&contention->uses) && use[1].cache_line == use->cache_line)
			continue;
		line.sharing = sharing_of(&line);
		if (line.contended >= FEWEST_CONTENDED)
			array_push(&contention->lines, line);
		line = (struct contended_line){ 0 };
	}
	array_sort(&contention->lines, worst_first);
}

bool contention_find(struct contention *contention, struct dictionary *dictionary,
		     const struct profile *profile, GError **error)
{
	bool read = true;

	for_each(run, &profile->runs) {
		if (!read || !has_memory_accesses(run->recording))
			continue;

		struct search search = { .contention = contention,
					 .recording = run->recording,
					 .reader = key_reader_new(run, dictionary) };

		read = run_visit(run, profile->filter, GRAIN_UNTIMED, add_hit, &search, error);
		key_reader_free(search.reader);
	}
	list_lines(contention);
	return read;
}

void contention_free(struct contention *contention)
{
	table_free(&contention->uses);
	array_free(&contention->lines);
}
