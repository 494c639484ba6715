#include "analyse/live_bytes.h"

#include "base/clock.h"
#include "base/sort.h"
#include "store/tables.h"

/* What one process wrote at one time. */
struct moment {
	uint64_t time, process;
	uint64_t calls, bytes[HEAP_TYPES];
};

struct gathering {
	const struct recording *recording;
	TABLE(struct moment) moments;
};

static void gather(void *context, const struct hit *hit)
{
	struct gathering *gathering = context;
	const struct sample *sample = &hit->sample;
	struct moment key = { .time = sample->time,
			      .process =
				      gathering->recording->threads.items[sample->thread].process };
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

struct levels {
	uint64_t all, *of_process;
};

/* Returns the most that was live. A process's peak may lie between its moments. */
static uint64_t pass_moment(struct levels *levels, const struct moment *moment)
{
	uint64_t *own = &levels->of_process[moment->process], others = levels->all - *own;
	const uint64_t *bytes = moment->bytes;
	uint64_t reached = *own + bytes[HEAP_TYPE_ALLOCATED] - bytes[HEAP_TYPE_FREED];

	*own = reached - MIN(reached, bytes[HEAP_TYPE_LEAKED]);
	levels->all = others + *own;
	return others + MAX(reached, bytes[HEAP_TYPE_PEAK]);
}

static void fill(const struct gathering *gathering, uint64_t from, uint64_t to, uint32_t most,
		 live_intervals *intervals)
{
	g_autofree uint64_t *of_process = g_new0(uint64_t, gathering->recording->processes.count);
	struct levels levels = { .of_process = of_process };
	const struct moment *moments = gathering->moments.items;
	uint32_t next = 0, count = gathering->moments.count;
	uint64_t length = round_length(to - from, most);

	while (next < count && moments[next].time < from)
		pass_moment(&levels, &moments[next++]);
	for (uint64_t start = from; start <= to && intervals->count < most; start += length) {
		struct live_interval interval = { .start = start, .live = levels.all };

		for (; next < count && moments[next].time <= MIN(start + length - 1, to); next++) {
			uint64_t live = pass_moment(&levels, &moments[next]);

			interval.live = MAX(interval.live, live);
			interval.calls += moments[next].calls;
			interval.bytes += moments[next].bytes[HEAP_TYPE_ALLOCATED];
		}
		array_push(intervals, interval);
	}
}

bool live_bytes_find(struct run *run, const struct filter *filter, uint32_t most,
		     live_intervals *intervals, GError **error)
{
	struct gathering gathering = { .recording = run->recording };
	struct filter from_the_start = *filter;

	from_the_start.from = 0;
	from_the_start.events = NULL;

	bool read = run_visit(run, &from_the_start, GRAIN_TIMED, gather, &gathering, error);

	array_sort_by_first(&gathering.moments);
	if (read && gathering.moments.count && array_last(&gathering.moments)->time >= filter->from)
		fill(&gathering, filter->from, array_last(&gathering.moments)->time, most,
		     intervals);
	table_free(&gathering.moments);
	return read;
}
