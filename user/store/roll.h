/*
 * Rolling: a recording that is being collected drops its oldest samples, and every row and string
 * that only they referred to. The rows that stay are renumbered, except for event types and series.
 */
#pragma once

#include "store/recording.h"
#include "store/schema.h"

struct roll;

struct roller {
	uint64_t bytes; /* about how large the file should be afterwards */
	/*
	 * Passes each row number that is held outside the recording to roll_keep or roll_follow,
	 * once. It is called to see what must stay, and a last time if the roll succeeds.
	 */
	void (*visit_rows)(void *context, const struct roll *roll);
	/*
	 * Called often meanwhile, to go on recording in the old file. For a moment at the end it
	 * is told to `hold`: then it must add no rows, and change no number that is held.
	 */
	void (*keep_up)(void *context, bool hold);
	void *context;
};

/* Sets info.rolled_off and a note. On failure the recording goes on in its old file. */
bool recording_roll(struct recording *recording, const struct roller *roller, GError **error);

/* Whether this is the last call of visit_rows, when whatever is indexed by row is out of date. */
bool roll_is_done(const struct roll *roll);

/* The row stays, and *row gets its new number. */
void roll_keep(const struct roll *roll, enum chunk_kind kind, uint32_t *row);
void roll_keep_sample(const struct roll *roll, struct sample *sample);
/* *row gets its new number, or 0 if nothing else kept it. */
void roll_follow(const struct roll *roll, enum chunk_kind kind, uint32_t *row);

/* Leaves out the part of a wait from before the time `from`, or it would outweigh what is left. */
static inline void roll_cut_wait(struct sample *wait, uint64_t from)
{
	uint64_t early = MIN(from - MIN(from, wait->time), wait->weight);

	wait->time += early;
	wait->weight -= early;
}
