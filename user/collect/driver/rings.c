#include "collect/driver/rings.h"

#include <errno.h>

#include "base/clock.h"
#include "collect/driver/account.h"

/* Reading one CPU's samples for this long at a time is far cheaper than merging them one by one. */
#define SLICE (10 * MILLISECOND)

static inline bool take_repeat(struct reducer *reducer, const struct sep_sample *sample,
			       const struct driver_stream *stream, uint32_t cpu)
{
	return sample->header.flags == (SEP_SAMPLE_REGISTERS | SEP_SAMPLE_STACK_TOP) &&
	       !stream->blank.flags &&
	       reducer_take_repeat(reducer, &(struct flat_sample){ sample->time,
								   sample->period * stream->scale,
								   (const uint64_t *)(sample + 1),
								   cpu, sample->pid, sample->tid,
								   stream->blank.event_type });
}

/* Unless `in_order`, the reducer queues them. Returns the time of the first left, or UINT64_MAX. */
static inline uint64_t read_ring(struct driver_rings *rings, uint32_t cpu, uint64_t before,
				 bool in_order)
{
	struct ring_reader *reader = &rings->readers[cpu];
	struct reducer *reducer = rings->collection->reducer;
	struct record record;

	while (reader->at < reader->end) {
		const struct sep_sample *sample = (const void *)reader->at;

		if (G_UNLIKELY(sample->header.type == SEP_RECORD_GAP)) {
			driver_account_gap(rings->collection->recording, cpu, (const void *)sample);
		} else if (sample->time >= before) {
			return sample->time;
		} else {
			const struct driver_stream *stream = &reader->streams[sample->header.event];

			if (!in_order || !take_repeat(reducer, sample, stream, cpu)) {
				driver_decode(sample, stream, cpu, &record);
				(in_order ? reducer_take : reducer_add)(reducer, &record);
			}
			reader->kept++;
			reader->samples[sample->header.event]++;
			reader->periods[sample->header.event] += sample->period;
		}
		reader->at += sample->header.size;
	}
	return UINT64_MAX;
}

static void feed(struct feeder *feeder, uint64_t before)
{
	struct driver_rings *rings = (void *)feeder;

	while (rings->earliest < before) {
		uint64_t slice_end = MIN(before, rings->earliest + SLICE);

		rings->earliest = UINT64_MAX;
		for_each(cpu, &rings->offered) {
			uint64_t next = read_ring(rings, *cpu, slice_end, true);

			rings->earliest = MIN(rings->earliest, next);
		}
	}
}

static void finish(struct feeder *feeder)
{
	struct driver_rings *rings = (void *)feeder;

	for_each(cpu, &rings->offered) {
		struct sep_ring_control *control = driver_control(rings->driver, *cpu);
		struct ring_reader *reader = &rings->readers[*cpu];
		uint64_t lost = control->lost;

		read_ring(rings, *cpu, UINT64_MAX, false);
		__atomic_store_n(&control->tail, reader->head, __ATOMIC_RELEASE); /* D */
		/* At once, so that a recording that is cut short still owns up to its losses. */
		if (lost != reader->lost)
			collection_tally(rings->collection, *cpu, reader->kept + lost, reader->kept,
					 lost);
		reader->lost = lost;
	}
	rings->offered.count = 0;
}

void driver_rings_init(struct driver_rings *rings, struct driver *driver,
		       struct collection *collection)
{
	*rings = (struct driver_rings){
		{ feed, finish }, driver, collection, g_new0(struct ring_reader, driver->cpu_count)
	};
}

void driver_rings_empty(struct driver_rings *rings)
{
	if (!rings->offered.count)
		return;
	reducer_offer(rings->collection->reducer, NULL);
	finish(&rings->feeder);
}

void driver_rings_free(struct driver_rings *rings)
{
	driver_rings_empty(rings);
	g_free(rings->readers);
	array_free(&rings->offered);
}

static bool look_at(struct driver_rings *rings, uint32_t cpu)
{
	struct sep_ring_control *control = driver_control(rings->driver, cpu);
	struct ring_reader *reader = &rings->readers[cpu];

	reader->head = __atomic_load_n(&control->head, __ATOMIC_ACQUIRE); /* C */
	if (reader->head == control->tail)
		return false;

	const uint8_t *ring = driver_ring(rings->driver, cpu);

	if (!ring) {
		note_add(rings->collection->recording, "driver",
			 "CPU %u's samples could not be read (%s). Give a smaller --buffer-size.",
			 cpu, g_strerror(errno));
		return false;
	}
	const struct sep_core_type *type = (const void *)driver_pmu_of(rings->driver, cpu);

	reader->streams = rings->streams[type - rings->driver->core_types.items];
	reader->at = ring + (control->tail & (rings->driver->ring_bytes - 1));
	reader->end = reader->at + (reader->head - control->tail);
	return true;
}

void driver_rings_offer(struct driver_rings *rings)
{
	rings->offered.count = 0;
	rings->earliest = 0;
	for (uint32_t cpu = 0; cpu < rings->driver->cpu_count; cpu++)
		if (look_at(rings, cpu))
			array_push(&rings->offered, cpu);
	if (rings->offered.count)
		reducer_offer(rings->collection->reducer, &rings->feeder);
}
