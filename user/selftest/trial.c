#include "selftest/trial.h"

#include <sched.h>
#include <unistd.h>

#include "base/clock.h"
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

	trial->plan.source = trial->source;
	trial->plan.frequency = 1000;
	trial->plan.buffer_size = 256 << 10;
	*collection = (struct collection){ .plan = &trial->plan,
					   .recording = recording_new(),
					   .epoll = -1 };
	/* With no mappings known, the reducer leaves addresses as they are. */
	collection->reducer = reducer_new(collection->recording, clock_now(), false);
	reducer_follow(collection->reducer, getpid(), false);
	reducer_keep_paths(collection->reducer, trial->plan.branches);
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

static uint32_t instruction_at(struct decoder *decoder, const struct loop *loop, uint64_t address)
{
	const uint8_t *at = loop->first;
	struct instruction instruction;
	uint32_t number = 0;

	for (; (uintptr_t)at < address; at += instruction.length, number++)
		decoder_read(decoder, at, loop->end - at, 0, &instruction);
	return (uintptr_t)at == address ? number : NO_INSTRUCTION;
}

static void add_hits(void *context, const struct sample *samples, size_t count)
{
	struct trial *trial = context;
	const struct recording *recording = trial->collection.recording;
	const struct location *locations = recording->locations.items;
	struct decoder *decoder = decoder_new(false);

	for (const struct sample *sample = samples; sample < samples + count; sample++) {
		const struct point *point = &recording->points.items[sample->point];
		uint64_t address = locations[point->location].offset;
		uint32_t data = recording->details.items[sample->detail].data;

		if (address < (uintptr_t)trial->loop->first ||
		    address >= (uintptr_t)trial->loop->end)
			continue;
		array_push(&trial->hits, (struct loop_hit){ .event = point->event_type - 1,
							    .instruction = instruction_at(
								    decoder, trial->loop, address),
							    .address = address,
							    .data_address = locations[data].offset,
							    .exact = point->flags & POINT_EXACT,
							    .count = sample->count,
							    .weight = sample->weight });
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

bool trial_run(struct trial *trial, uint64_t samples, uint64_t most_iterations, GError **error)
{
	if (!trial_begin(trial, error))
		return false;

	struct collection *collection = &trial->collection;
	struct source *sampler = trial->sampler;
	uint64_t end = clock_read(CLOCK_THREAD_CPUTIME_ID) + trial->least_time;

	sampler->ops->enable(sampler, true, NULL);
	do {
		trial->loop->run(trial->iterations, trial->state);
		trial->iterations_run += trial->iterations;
		sampler->ops->drain(sampler, collection);
		reducer_flush(collection->reducer, UINT64_MAX);
	} while ((reducer_kept(collection->reducer) < samples &&
		  trial->iterations_run < most_iterations) ||
		 (trial->least_time && clock_read(CLOCK_THREAD_CPUTIME_ID) < end));
	sampler->ops->enable(sampler, false, NULL);
	sampler->ops->drain(sampler, collection);
	sampler->ops->finish(sampler, collection);
	reducer_flush(collection->reducer, UINT64_MAX);
	hand_back(trial);
	if (writer_flush(collection->recording, NULL))
		recording_scan_totals(collection->recording, add_hits, trial, NULL);
	return true;
}

void trial_end(struct trial *trial)
{
	hand_back(trial);
	reducer_free(trial->collection.reducer);
	g_clear_pointer(&trial->collection.recording, recording_free);
	array_free(&trial->collection.processes);
	array_free(&trial->hits);
	plan_free(&trial->plan);
}

uint64_t trial_samples(const struct trial *trial, uint32_t event, uint64_t *weight)
{
	uint64_t count = 0, sum = 0;

	for_each(hit, &trial->hits) {
		count += hit->event == event ? hit->count : 0;
		sum += hit->event == event ? hit->weight : 0;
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
