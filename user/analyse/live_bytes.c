#include "analyse/live_bytes.h"

#include "base/clock.h"
#include "base/sort.h"
#include "store/tables.h"

/* What one process wrote at one time. */
struct moment {
	uint64_t time;
	uint32_t part, process;
	uint64_t calls, bytes[HEAP_TYPES];
};

struct gathering {
	const struct run *run;
	live_part_of *part_of;
	void *context;
	TABLE(struct moment) moments;
};

static void gather(void *context, const struct hit *hit)
{
	struct gathering *gathering = context;
	const struct sample *sample = &hit->sample;
	struct moment key = {
		.time = sample->time,
		.part = gathering->part_of ? gathering->part_of(gathering->context, hit) : 0,
		.process = gathering->run->recording->threads.items[sample->thread].process
	};
	uint32_t row = table_intern_key(&gathering->moments, &key, offsetof(struct moment, calls));
	struct moment *moment = &gathering->moments.items[row];
	uint32_t event_type = hit->event_type - heap_type_row(0);

	if (event_type < HEAP_TYPES)
		moment->bytes[event_type] += sample->weight;
	if (event_type == HEAP_TYPE_ALLOCATED)
		moment->calls += sample->count;
}

/* 1, 2 or 5 times a power of ten milliseconds. */
static uint64_t round_length(uint64_t span, uint32_t most)
{
	uint64_t length = 10 * MILLISECOND;

	for (unsigned step = 0; span / length >= most && length < UINT64_MAX / 5; step++)
		length = step % 3 == 1 ? length / 2 * 5 : length * 2;
	return length;
}

/* The bytes that are live in one process of a part, or in all of them. */
struct level {
	uint32_t part, process;
	uint64_t live;
};

typedef TABLE(struct level) level_table;

static uint32_t level_of(level_table *levels, uint32_t part, uint32_t process)
{
	struct level key = { .part = part, .process = process };

	return table_intern_key(levels, &key, offsetof(struct level, live));
}

/* A process's peak may lie between its moments. */
static struct live_step pass_moment(level_table *levels, const struct moment *moment)
{
	uint32_t of_all = level_of(levels, moment->part, UINT32_MAX);
	uint32_t of_own = level_of(levels, moment->part, moment->process);
	uint64_t *all = &levels->items[of_all].live, *own = &levels->items[of_own].live;
	const uint64_t *bytes = moment->bytes;
	uint64_t others = *all - *own;
	uint64_t reached = *own + bytes[HEAP_TYPE_ALLOCATED] - bytes[HEAP_TYPE_FREED];

	*own = reached - MIN(reached, bytes[HEAP_TYPE_LEAKED]);
	*all = others + *own;
	return (struct live_step){ .time = moment->time,
				   .part = moment->part,
				   .most = others + MAX(reached, bytes[HEAP_TYPE_PEAK]),
				   .after = *all,
				   .calls = moment->calls,
				   .bytes = bytes[HEAP_TYPE_ALLOCATED] };
}

bool live_steps_find(struct run *run, const struct filter *filter, live_part_of *part_of,
		     void *context, live_steps *steps, GError **error)
{
	struct gathering gathering = { .run = run, .part_of = part_of, .context = context };
	struct filter from_the_start = *filter;
	level_table levels = { 0 };

	from_the_start.from = 0;
	from_the_start.events = NULL;

	bool read = run_visit(run, &from_the_start, GRAIN_TIMED, gather, &gathering, error);

	array_sort_by_first(&gathering.moments);
	for_each(moment, &gathering.moments)
		array_push(steps, pass_moment(&levels, moment));
	table_free(&gathering.moments);
	table_free(&levels);
	return read;
}

static void fill(const live_steps *steps, uint64_t from, uint32_t most, live_intervals *intervals)
{
	const struct live_step *step = steps->items, *last = array_last(steps);
	uint64_t length = round_length(last->time - from, most), live = 0;

	while (step->time < from)
		live = step++->after;
	for (uint64_t start = from; start <= last->time && intervals->count < most;
	     start += length) {
		struct live_interval interval = { .start = start, .live = live };

		for (; step <= last && step->time - start < length; live = step++->after) {
			interval.live = MAX(interval.live, step->most);
			interval.calls += step->calls;
			interval.bytes += step->bytes;
		}
		array_push(intervals, interval);
	}
}

bool live_bytes_find(struct run *run, const struct filter *filter, uint32_t most,
		     live_intervals *intervals, GError **error)
{
	live_steps steps = { 0 };
	bool read = live_steps_find(run, filter, NULL, NULL, &steps, error);

	if (read && steps.count && array_last(&steps)->time >= filter->from)
		fill(&steps, filter->from, most, intervals);
	array_free(&steps);
	return read;
}
