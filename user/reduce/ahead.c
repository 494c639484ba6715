#include "reduce/ahead.h"

#include "base/clock.h"
#include "base/parallel.h"

enum {
	/* At about 2 microseconds each, these take a fifth of a CPU. */
	SAMPLES_A_SECOND_A_THREAD = 100000,
	MOST_THREADS = 16,
	/* Enough to repay the start of a thread; few enough that new code is soon known. */
	FEWEST_A_THREAD = 256,
	MOST_A_THREAD = 1024,
};

#define LOAD_WINDOW (20 * MILLISECOND)

void ahead_end_round(struct ahead *ahead, uint64_t samples, uint64_t horizon)
{
	ahead->first = ahead->stacks.count = 0;
	ahead->samples += samples;
	if (!ahead->live || horizon <= ahead->since || horizon - ahead->since < LOAD_WINDOW)
		return;

	uint64_t rate = ahead->samples * SECOND / (horizon - ahead->since);
	unsigned wanted = MIN(1 + rate / SAMPLES_A_SECOND_A_THREAD, MOST_THREADS);

	ahead->threads = wanted > 1 ? MIN(wanted, parallel_width()) : 0;
	ahead->since = horizon;
	ahead->samples = 0;
}

static void scout_part(void *context, uint32_t part)
{
	const struct ahead *ahead = context;
	size_t count = ahead->stacks.count, parts = ahead->scouts.count;

	for (size_t at = count * part / parts; at < count * (part + 1) / parts; at++) {
		const struct record *record = queue_coming(ahead->queue, at);
		const struct task *task = record->type == RECORD_SAMPLE
						  ? tasks_find_shared(ahead->tasks, record->tid)
						  : NULL;

		ahead->stacks.items[at].space_version = 0;
		if (task && tasks_keep(ahead->tasks, task))
			stack_scout_look(ahead->scouts.items[part], task->program, record,
					 &ahead->stacks.items[at]);
	}
}

const struct scouted_stack *ahead_stack(struct ahead *ahead)
{
	const struct queue *queue = ahead->queue;

	if (queue->taken - ahead->first < ahead->stacks.count)
		return &ahead->stacks.items[queue->taken - ahead->first];

	size_t count = MIN(queue->entries.count - queue->taken, ahead->threads * MOST_A_THREAD);
	size_t parts = MIN(ahead->threads, count / FEWEST_A_THREAD);

	if (parts < 2)
		return NULL;
	ahead->first = queue->taken;
	array_resize(&ahead->stacks, count);
	while (ahead->scouts.count < parts)
		array_push(&ahead->scouts, stack_scout_new(stack_store_sites(ahead->store)));
	parallel_for(parts, scout_part, ahead);
	for_each(scout, &ahead->scouts)
		stack_scout_free(*scout);
	ahead->scouts.count = 0;
	return ahead->stacks.items;
}

void ahead_free(struct ahead *ahead)
{
	array_free(&ahead->stacks);
	array_free(&ahead->scouts);
}
