/* What is known of an event, and of each instruction that its paths pass through. */
#pragma once

#include "resolve/skid/heat.h"
#include "resolve/skid/track.h"

/* What makes the counter count. */
enum trigger {
	TRIGGER_CYCLE,
	TRIGGER_INSTRUCTION,
	TRIGGER_BRANCH,
	TRIGGER_MISPREDICT,
	TRIGGER_SOME_BRANCHES,
	TRIGGER_MEMORY,
};

/* A run of code is classed by the bit length of the cycles that it lost; 0 if it was not timed. */
enum { SLOWNESSES = 11 };
enum { MISPREDICT_CYCLES = 15 };

struct path_model {
	struct track track;
	enum trigger trigger;
	const struct skid *skid;

	/* The skid, in the terms of candidates.h. */
	bool in_time, freezes;
	unsigned lag; /* the instructions that run after a delay in time */
	unsigned reach; /* no cause is further from the newest record */
	float taken[MOST_SKID + 1], stopped[MOST_SKID + 1], mean_delay;

	/* For each slot. */
	float *odds; /* that it branches */
	float *stalls; /* the cycles that it loses, on average */
	float *rates; /* the events of one run through it, beyond those that are certain */
	/* Sums over the slots before each. */
	uint32_t *cycles_before;
	double *stalls_before;

	float factors[SLOWNESSES]; /* on the rates */
};

/*
 * Fills in a model that has its track, with rates that go by each instruction's kind and by what
 * the records say. `share` is as freeze_share gives it. The model borrows the skid.
 */
void path_model_init(struct path_model *model, enum trigger trigger, const struct skid *skid,
		     float share, const skidded_list *skidded_points);
void path_model_free(struct path_model *model);

/* What an instruction takes when nothing goes wrong. */
static inline unsigned plain_cycles(const struct slot *slot)
{
	return slot->effort == EFFORT_DIVIDE ? 36 : slot->effort == EFFORT_ROOT ? 13 : 1;
}

/* Where the stalls of a run end. A taken jump loses nothing unless its record says so. */
static inline uint32_t end_of_stalls(const struct path_model *model, uint32_t last)
{
	return last + (model->track.slots.items[last].flow != FLOW_CONDITIONAL);
}

static inline float cycles_between(const struct path_model *model, uint32_t first, uint32_t end)
{
	return model->cycles_before[end] - model->cycles_before[first];
}

static inline float stalls_between(const struct path_model *model, uint32_t first, uint32_t end)
{
	return model->stalls_before[end] - model->stalls_before[first];
}
