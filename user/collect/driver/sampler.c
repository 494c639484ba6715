/* Sampling through the module: its rings, as a source. */
#include <errno.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "collect/driver/account.h"
#include "collect/driver/decode.h"
#include "collect/totals/totals.h"
#include "store/writer.h"

/* The rings are read for this long at a time, which keeps the CPUs' samples nearly in order. */
#define SLICE (10 * MILLISECOND)

/* The totals go on; only the list stops growing. */
enum { MOST_GAPS_LISTED = 256 };

/* One CPU's ring, as its reader sees it. sep/ring.h letters the barriers. */
struct ring {
	const uint8_t *data; /* mapped when it first has something */
	const struct driver_stream *streams; /* those of its core type, by event */
	const uint8_t *at, *end; /* what is on offer */
	uint64_t head;
	uint64_t kept;
	uint64_t samples[SEP_MAX_EVENTS], periods[SEP_MAX_EVENTS]; /* their sums, by event */
	uint64_t lost; /* as last told to the recording */
};

/*
 * Samples are reduced where they lie in the rings, as the reducer asks for them. Queueing copies
 * instead takes the collector 18% more instructions a sample for gofmt with -g (emulated).
 */
struct driver_sampler {
	struct source source;
	struct feeder feeder;
	struct collection *collection;
	struct driver *driver;
	struct sep_config config;
	assignment_list assignments;
	bool batches; /* samples wait in the processor's buffer until they are asked for */
	struct ring *rings; /* by CPU */
	ARRAY(uint32_t) offered; /* the CPUs that have something */
	uint64_t earliest; /* no sample on offer is older */
	struct driver_stream streams[SEP_MAX_CORE_TYPES][SEP_MAX_EVENTS];
};

static struct driver_sampler *sampler_of(struct feeder *feeder)
{
	return (void *)((char *)feeder - offsetof(struct driver_sampler, feeder));
}

/* Counts a time in which the throttle stopped a CPU's counters, and lists the first few. */
static void account_for_gap(struct recording *recording, uint32_t cpu, const struct sep_gap *gap)
{
	struct run_info *info = &recording->info;

	info->throttled++;
	if (info->gaps.count < MOST_GAPS_LISTED)
		array_push(&info->gaps, (struct throttle_gap){ .cpu = cpu,
							       .start = gap->start - info->origin,
							       .end = gap->end - info->origin });
}

/* Gives `take` the samples from before a time. Returns the time of the next, or UINT64_MAX. */
static uint64_t read_ring(struct driver_sampler *sampler, uint32_t cpu, uint64_t before,
			  void (*take)(struct reducer *, const struct record *))
{
	struct ring *ring = &sampler->rings[cpu];
	struct record record;

	while (ring->at < ring->end) {
		const struct sep_sample *sample = (const void *)ring->at;

		if (sample->header.type == SEP_RECORD_GAP) {
			account_for_gap(sampler->collection->recording, cpu, (const void *)sample);
		} else if (sample->time >= before) {
			return sample->time;
		} else {
			driver_decode(sample, &ring->streams[sample->header.event], cpu, &record);
			take(sampler->collection->reducer, &record);
			ring->kept++;
			ring->samples[sample->header.event]++;
			ring->periods[sample->header.event] += sample->period;
		}
		ring->at += sample->header.size;
	}
	return UINT64_MAX;
}

static void feed(struct feeder *feeder, uint64_t before)
{
	struct driver_sampler *sampler = sampler_of(feeder);

	while (sampler->earliest < before) {
		uint64_t slice_end = MIN(before, sampler->earliest + SLICE);

		sampler->earliest = UINT64_MAX;
		for_each(cpu, &sampler->offered) {
			uint64_t next = read_ring(sampler, *cpu, slice_end, reducer_take);

			sampler->earliest = MIN(sampler->earliest, next);
		}
	}
}

/* Gives the room of what was taken back to the module. */
static void release_rings(struct feeder *feeder, bool all)
{
	struct driver_sampler *sampler = sampler_of(feeder);

	for_each(cpu, &sampler->offered) {
		struct sep_ring_control *control = driver_control(sampler->driver, *cpu);
		struct ring *ring = &sampler->rings[*cpu];
		uint64_t lost = control->lost;

		if (all)
			read_ring(sampler, *cpu, UINT64_MAX, reducer_add);
		__atomic_store_n(&control->tail, ring->head - (ring->end - ring->at),
				 __ATOMIC_RELEASE); /* D */
		/* At once, so that a recording that is cut short still owns up to its losses. */
		if (lost != ring->lost)
			collection_tally(sampler->collection, *cpu, ring->kept + lost, ring->kept,
					 lost);
		ring->lost = lost;
	}
	sampler->offered.count = 0;
}

static bool map_ring(struct driver_sampler *sampler, uint32_t cpu)
{
	const struct driver *driver = sampler->driver;
	struct ring *ring = &sampler->rings[cpu];
	void *data = mmap(NULL, 2 * (size_t)sampler->config.ring_bytes, PROT_READ, MAP_SHARED,
			  driver->device, SEP_RING_OFFSET(cpu));

	if (data == MAP_FAILED) {
		note_add(sampler->collection->recording, "driver",
			 "CPU %u's samples could not be read (%s). Give a smaller --buffer-size.",
			 cpu, g_strerror(errno));
		return false;
	}
	ring->data = data;
	for_each(type, &driver->core_types)
		if (type->pmu.core_type == driver_control(driver, cpu)->core_type)
			ring->streams = sampler->streams[type - driver->core_types.items];
	/* A CPU of a type with no assignments counts nothing. */
	g_assert(ring->streams);
	return true;
}

static void sampler_drain(struct source *source, struct collection *collection)
{
	struct driver_sampler *sampler = (void *)source;

	if (sampler->batches)
		driver_command(sampler->driver, SEP_CMD_FLUSH, NULL);
	sampler->offered.count = 0;
	sampler->earliest = 0;
	for (uint32_t cpu = 0; cpu < sampler->driver->cpu_count; cpu++) {
		const struct sep_ring_control *control = driver_control(sampler->driver, cpu);
		struct ring *ring = &sampler->rings[cpu];

		ring->head = __atomic_load_n(&control->head, __ATOMIC_ACQUIRE); /* C */
		if (ring->head == control->tail || (!ring->data && !map_ring(sampler, cpu)))
			continue;
		ring->at = ring->data + (control->tail & (sampler->config.ring_bytes - 1));
		ring->end = ring->at + (ring->head - control->tail);
		array_push(&sampler->offered, cpu);
	}
	if (sampler->offered.count)
		reducer_offer(collection->reducer, &sampler->feeder);
}

static bool sampler_enable(struct source *source, bool on, GError **error)
{
	struct driver_sampler *sampler = (void *)source;

	return driver_command(sampler->driver, on ? SEP_CMD_RESUME : SEP_CMD_PAUSE, error);
}

static void check_event(const struct driver_sampler *sampler, const struct event *event,
			struct collection *collection)
{
	/* A period that follows the rate is known only from its samples. */
	enum { FEWEST_SAMPLES = 100 };
	size_t position = event - collection->plan->events.items;
	struct event_total total = { 0 };

	for (uint32_t cpu = 0; cpu < sampler->driver->cpu_count; cpu++) {
		const struct sep_ring_control *control = driver_control(sampler->driver, cpu);
		const struct ring *ring = &sampler->rings[cpu];
		uint64_t samples = ring->samples[position], periods = ring->periods[position];

		/* Filtered samples have a note of their own. */
		if (!(control->trouble & SEP_TROUBLE_UNSERVED) &&
		    (control->filtered || (!event->period && samples < FEWEST_SAMPLES)))
			continue;
		total.counted += driver_count_of(control, &collection->plan->events, position);
		total.sampled += periods;
		if (event->period)
			total.pending += 2 * event->period;
		else if (samples >= FEWEST_SAMPLES)
			total.pending += 10 * periods / samples;
	}
	totals_check_event(collection, event->name, total, false);
}

static void sampler_finish(struct source *source, struct collection *collection)
{
	struct driver_sampler *sampler = (void *)source;
	const event_list *events = &collection->plan->events;
	double least_share = 1;
	bool precise = false;
	bool whole = true; /* otherwise a note already says why totals are short */

	sampler_drain(source, collection);
	reducer_defer(collection->reducer);
	for (uint32_t cpu = 0; cpu < sampler->driver->cpu_count; cpu++) {
		const struct sep_ring_control *control = driver_control(sampler->driver, cpu);

		whole &= !(control->trouble & ~SEP_TROUBLE_UNSERVED) &&
			 control->head == control->tail;
		if (control->enabled_ns)
			collection_tally(collection, cpu, control->taken, sampler->rings[cpu].kept,
					 control->lost);
	}
	for_each(event, events) {
		double share = driver_account_for_event(
			sampler->driver, events, event - events->items,
			collection_event_name(collection, event), collection->recording);

		least_share = MIN(least_share, share);
	}
	for_each(assignment, &sampler->assignments) {
		collection->multiplexed |= assignment->group > 1;
		precise |= assignment->flags & SEP_EVENT_PRECISE;
	}
	if (collection->multiplexed)
		note_multiplexing(collection->recording, least_share);
	driver_account_for_shortfall(sampler->driver, precise, collection->recording);
	driver_account_for_trouble(sampler->driver, collection->recording);
	for_each(event, events)
		if (whole)
			check_event(sampler, event, collection);
}

static void sampler_close(struct source *source)
{
	struct driver_sampler *sampler = (void *)source;

	if (sampler->offered.count)
		reducer_defer(sampler->collection->reducer);
	for (uint32_t cpu = 0; sampler->rings && cpu < sampler->driver->cpu_count; cpu++)
		if (sampler->rings[cpu].data)
			munmap((void *)sampler->rings[cpu].data,
			       2 * (size_t)sampler->config.ring_bytes);
	driver_close(sampler->driver);
	array_free(&sampler->assignments);
	array_free(&sampler->offered);
	g_free(sampler->rings);
	g_free(sampler);
}

static const struct source_ops sampler_ops = { .enable = sampler_enable,
					       .drain = sampler_drain,
					       .finish = sampler_finish,
					       .close = sampler_close };

/* How many groups share the counters with this assignment's, itself included. */
static uint32_t groups_of(const assignment_list *assignments,
			  const struct sep_assignment *assignment)
{
	uint32_t groups = 1;

	for_each(other, assignments)
		if (assignment->group != SEP_GROUP_ALWAYS &&
		    other->core_type == assignment->core_type)
			groups = MAX(groups, other->group);
	return groups;
}

static void add_streams(struct driver_sampler *sampler, const struct sep_core_type *type)
{
	const struct plan *plan = sampler->collection->plan;
	struct driver_stream *streams = sampler->streams[type - sampler->driver->core_types.items];
	const struct sep_pmu_info *pmu = &type->pmu;
	unsigned position = driver_type_position(type);
	uint32_t flags = (plan->stacks ? SAMPLE_STACK_WANTED : 0) |
			 (plan->stacks == STACKS_LBR ? SAMPLE_BRANCHES_ARE_CALLS : 0);

	for_each(assignment, &sampler->assignments) {
		if (assignment->core_type != pmu->core_type ||
		    assignment->event >= plan->events.count)
			continue;

		const struct event *event = &plan->events.items[assignment->event];

		streams[assignment->event] = (struct driver_stream){
			.pmu = pmu,
			.design = processor_here()->types[position].design,
			.assignment = assignment,
			.blank = { .event_type = collection_event_type(sampler->collection, event),
				   .flags = flags },
			.scale = groups_of(&sampler->assignments, assignment) *
				 event_scale(event, position)
		};
		sampler->batches |= assignment->flags & SEP_EVENT_PRECISE && pmu->pebs_format;
	}
}

static bool claim(struct driver_sampler *sampler, const struct plan *plan, GError **error)
{
	struct driver *driver = sampler->driver;

	if (!driver_check_sole_use(driver, plan, error) ||
	    !driver_sampling_config(driver, plan, &sampler->config, error) ||
	    !driver_assign(driver, &plan->events, plan->frequency, &sampler->assignments, error))
		return false;
	for_each(assignment, &sampler->assignments)
		if (plan->data_addresses && assignment->flags & SEP_EVENT_PRECISE)
			assignment->flags |= SEP_EVENT_MEMORY;
	return driver_claim(driver, &sampler->config, &sampler->assignments, error);
}

struct source *driver_sampler_open(struct collection *collection, GError **error)
{
	struct driver_sampler *sampler = g_new0(struct driver_sampler, 1);

	sampler->source.ops = &sampler_ops;
	sampler->feeder = (struct feeder){ .feed = feed, .finish = release_rings };
	sampler->collection = collection;
	sampler->driver = driver_open(error);
	if (!sampler->driver || !claim(sampler, collection->plan, error)) {
		sampler_close(&sampler->source);
		return NULL;
	}
	sampler->rings = g_new0(struct ring, sampler->driver->cpu_count);
	/* In the order given, whatever the order of the assignments. */
	for_each(event, &collection->plan->events)
		collection_event_type(collection, event);
	for_each(type, &sampler->driver->core_types)
		add_streams(sampler, type);
	collection_watch(collection, sampler->driver->device);
	collection->recording->info.source = RUN_DRIVER;
	return &sampler->source;
}
