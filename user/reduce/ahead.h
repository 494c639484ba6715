/*
 * Unwinds the samples that are next in the queue on several threads, where one would not keep up.
 * They change nothing, so the reducer gets the same result sooner, or does the work itself.
 */
#pragma once

#include "reduce/queue.h"
#include "reduce/stacks/stack.h"

struct ahead {
	const struct queue *queue;
	const struct tasks *tasks;
	struct stack_store *store;
	bool live;
	unsigned threads; /* 0 while the load is light */
	uint64_t since, samples; /* over which the load is being measured */
	size_t first; /* the place in the queue of the first of `stacks` */
	ARRAY(struct scouted_stack) stacks;
	ARRAY(struct stack_scout *) scouts;
};

/* Call after each taking from the queue, with the samples that it kept up to the time `horizon`. */
void ahead_end_round(struct ahead *ahead, uint64_t samples, uint64_t horizon);
/* What was found for the queue's record in hand, or NULL. */
const struct scouted_stack *ahead_stack(struct ahead *ahead);
void ahead_free(struct ahead *ahead);
