/* Live bytes over time, for each run: in all, and in each lane. */
#include "analyse/live_bytes.h"
#include "show/html/parts.h"

/* The steps of one slice. */
struct level {
	uint32_t run, key, value; /* `key` is KEY_COUNT for the whole heap */
	uint32_t slice_plus_one; /* 0 is before the timeline */
	uint64_t most, after;
};

struct gathering {
	struct page *page;
	struct run *run;
	enum key key;
	TABLE(struct level) levels;
};

static uint32_t lane_of(void *context, const struct hit *hit)
{
	const struct gathering *gathering = context;

	return gathering->key == KEY_COUNT
		       ? 0
		       : page_value(gathering->page->values, gathering->run, gathering->key, hit);
}

static bool add_levels(struct gathering *gathering, GError **error)
{
	const struct page *page = gathering->page;
	live_steps steps = { 0 };
	bool read = live_steps_find(gathering->run, page->request->profile->filter, lane_of,
				    gathering, &steps, error);

	for_each(step, &steps) {
		struct level key = { gathering->run->number, gathering->key, step->part,
				     step->time < page->start
					     ? 0
					     : page_slice_at(page, step->time) + 1 };
		uint32_t row =
			table_intern_key(&gathering->levels, &key, offsetof(struct level, most));
		struct level *level = &gathering->levels.items[row];

		level->most = MAX(level->most, step->most);
		level->after = step->after;
	}
	array_free(&steps);
	return read;
}

bool page_heap_gather(struct page *page, GError **error)
{
	struct gathering gathering = { .page = page };
	bool read = true;

	for_each(run, &page->request->profile->runs) {
		gathering.run = run;
		for (gathering.key = 0; gathering.key <= KEY_COUNT; gathering.key++)
			if (read && run->recording->info.source == RUN_HEAP &&
			    (gathering.key == KEY_COUNT || page_has_lanes(page, gathering.key)))
				read = add_levels(&gathering, error);
	}
	json_object_set_new(page->data, "wholeHeap", json_integer(KEY_COUNT));
	PACK(page, "levelRun", &gathering.levels, run);
	PACK(page, "levelKey", &gathering.levels, key);
	PACK(page, "levelValue", &gathering.levels, value);
	PACK(page, "levelSlice", &gathering.levels, slice_plus_one);
	PACK(page, "levelMost", &gathering.levels, most);
	PACK(page, "levelAfter", &gathering.levels, after);
	table_free(&gathering.levels);
	return read;
}
