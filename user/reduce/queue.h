/* Holds copies of records until they can be taken in time order. A zeroed queue is empty. */
#pragma once

#include "base/array.h"
#include "reduce/record.h"

struct queued {
	uint64_t time;
	struct held_record *held;
};

struct queue {
	ARRAY(struct queued) entries;
	struct block *block; /* the one being filled */
	struct block *spare; /* a list of emptied ones */
	size_t taken; /* while taking: how many came before the one in hand */
};

void queue_add(struct queue *queue, const struct record *record);
/* Without a copy of what the record points to, which must last until it is taken. */
void queue_lend(struct queue *queue, const struct record *record);

/* While taking: the record that many places after the one in hand, or NULL. */
const struct record *queue_coming(const struct queue *queue, size_t places);

/* Takes out the records up to `horizon`; those of equal time in the order in which they came. */
void queue_take(struct queue *queue, uint64_t horizon,
		void (*take)(void *context, const struct record *record), void *context);

/* Leaves it empty, and fit for use. */
void queue_free(struct queue *queue);
