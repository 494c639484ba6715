#include "selftest/trial.h"

#include <sched.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/driver/sampler.h"
#include "collect/perf/sampler.h"
#include "collect/perf/set.h"
#include "store/writer.h"
#include "x86/instruction.h"

#define AFFINITY_BYTES CPU_ALLOC_SIZE(MOST_CPUS)

static bool pin(struct trial *trial, GError **error)
{
	int cpu = trial->cpu < 0 ? sched_getcpu() : trial->cpu;

	trial->plan.some_cpus = true;
	cpus_add(&trial->plan.cpus, cpu);
	trial->old_affinity = g_malloc0(AFFINITY_BYTES);
	return (!sched_getaffinity(0, AFFINITY_BYTES, trial->old_affinity) &&
		!sched_setaffinity(0, AFFINITY_BYTES, (cpu_set_t *)trial->plan.cpus.bits)) ||
	       fail_errno(error, "cannot move to CPU %d", cpu);
}

bool trial_begin(struct trial *trial, GError **error)
{
	struct collection *collection = &trial->collection;

	trial->plan = (struct plan){ .source = trial->source,
				     .frequency = 1000,
				     .buffer_size = 256 << 10,
				     .branches = trial->branches,
				     .data_addresses = trial->data_addresses };
	*collection = (struct collection){ &trial->plan, recording_new(), .epoll = -1 };
	/* With no mappings known, the reducer leaves addresses as they are. */
	collection->reducer = reducer_new(collection->recording, clock_now(), false);
	reducer_follow(collection->reducer, getpid(), false);
	if (!event_list_parse(&trial->plan.events, trial->events, error) ||
	    !perf_rights_find(&collection->rights, error) ||
	    !writer_begin_in_memory(collection->recording, "trial", KEEP_TOTALS, error) ||
	    !pin(trial, error))
		return false;
	array_push(&collection->processes, getpid());
	trial->sampler = trial->source == SOURCE_PERF ? perf_sampler_open(collection, error)
						      : driver_sampler_open(collection, error);
	return trial->sampler;
}

uint64_t trial_burst(struct trial *trial)
{
	struct source *sampler = trial->sampler;

	if (trial->turns_run || sampler->ops->enable(sampler, true, NULL))
		trial->loop->run(trial->turns, trial->state);
	trial->turns_run += trial->turns;
	sampler->ops->drain(sampler, &trial->collection);
	reducer_flush(trial->collection.reducer, UINT64_MAX);
	return reducer_kept(trial->collection.reducer);
}

static uint32_t instruction_at(struct decoder *decoder, const struct loop *loop, uint64_t address)
{
	const uint8_t *at = loop->first;
	struct instruction instruction;
	uint32_t number = 0;

	for (; (uintptr_t)at < address; at += instruction.length, number++)
		decoder_read(decoder, at, loop->end - at, 0, &instruction);
	return (uintptr_t)at == address ? number : NO_INSTRUCTION;
}

static void add_sightings(void *context, const struct sample *samples, size_t count)
{
	struct trial *trial = context;
	const struct recording *recording = trial->collection.recording;
	const struct location *locations = recording->locations.items;
	struct decoder *decoder = decoder_new(false);

	for (const struct sample *sample = samples; sample < samples + count; sample++) {
		const struct point *point = &recording->points.items[sample->point];
		uint64_t address = locations[point->location].offset;

		if (address < (uintptr_t)trial->loop->first ||
		    address >= (uintptr_t)trial->loop->end)
			continue;
		array_push(&trial->sightings,
			   (struct sighting){
				   point->event_type - 1,
				   instruction_at(decoder, trial->loop, address), address,
				   point->flags & POINT_FROM_BRANCH ? locations[point->from].offset
								    : 0,
				   locations[recording->details.items[sample->detail].data].offset,
				   point->flags & POINT_EXACT, sample->count, sample->weight });
	}
	decoder_free(decoder);
}

static void hand_back(struct trial *trial)
{
	if (trial->sampler)
		trial->sampler->ops->close(trial->sampler);
	trial->sampler = NULL;
	if (trial->old_affinity)
		sched_setaffinity(0, AFFINITY_BYTES, trial->old_affinity);
	g_clear_pointer(&trial->old_affinity, g_free);
}

void trial_conclude(struct trial *trial)
{
	struct collection *collection = &trial->collection;
	struct source *sampler = trial->sampler;

	sampler->ops->enable(sampler, false, NULL);
	sampler->ops->drain(sampler, collection);
	sampler->ops->finish(sampler, collection);
	reducer_flush(collection->reducer, UINT64_MAX);
	hand_back(trial);
	if (writer_flush(collection->recording, NULL))
		recording_scan_totals(collection->recording, add_sightings, trial, NULL);
}

void trial_end(struct trial *trial)
{
	hand_back(trial);
	reducer_free(trial->collection.reducer);
	g_clear_pointer(&trial->collection.recording, recording_free);
	array_free(&trial->collection.processes);
	array_free(&trial->sightings);
	plan_free(&trial->plan);
}

bool trial_run(struct trial *trial, uint64_t samples, uint64_t most_turns, GError **error)
{
	if (!trial_begin(trial, error))
		return false;
	while (trial_burst(trial) < samples && trial->turns_run < most_turns)
		;
	trial_conclude(trial);
	return true;
}

uint64_t trial_samples(const struct trial *trial, uint32_t event, uint64_t *weight)
{
	uint64_t count = 0, sum = 0;

	for_each(sighting, &trial->sightings) {
		count += sighting->event == event ? sighting->count : 0;
		sum += sighting->event == event ? sighting->weight : 0;
	}
	if (weight)
		*weight = sum;
	return count;
}

bool trial_fell_short(const struct trial *trial)
{
	const struct run_info *info = &trial->collection.recording->info;

	return info->lost || info->throttled;
}
