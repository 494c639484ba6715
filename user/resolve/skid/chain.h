/*
 * Code as a Markov chain, for samples that land a varying distance after their cause. Each
 * instruction causes events at some rate, and each sample then wanders on through the chain. The
 * rates and the odds of each branch are fitted so that the chain explains where samples landed.
 *
 * A state is an instruction, and an arc a = i->j is a way from one to the next, taken with the
 * chance odds[a]. A sample skids n instructions with the chance chances[n], and more than n with
 * the chance beyond[n]. The samples that pass state j with n instructions still to go are
 *
 *	P[n][j] = beyond[n] * inflows[j]
 *		  + sum over arcs a = i->j of (chances[n+1] * sources[a] + odds[a] * P[n+1][i])
 *
 * and P[0][j] predicts the samples that land on j. For time, P[0][j] also gets odds[a] * bases[i],
 * the samples of the one cycle that every instruction takes. Those are in proportion to how often
 * each instruction runs, both before skid and after, so they need no walk, and they tell how often
 * each block runs.
 */
#pragma once

#include "resolve/skid/causes.h"

struct state {
	uint32_t node;
	uint32_t first_arc; /* its arcs in end at the next state's */
	float samples;
	bool begins_block;
	bool open; /* it is reached from code that is not known */
};

struct arc {
	uint32_t from, to; /* states */
	uint32_t kind; /* enum way_kind */
};

struct chain {
	struct graph *graph;
	const struct skid *skid;
	enum event_cause cause;
	ARRAY(struct state) states; /* and one more, which ends the arcs */
	ARRAY(struct arc) arcs;

	/* What chain_fit finds. These four are one array. */
	float *bases; /* for each state: the samples of its plain cycle */
	float *inflows; /* for each state: the samples that arrive from unknown code */
	float *odds; /* for each arc */
	/* For each arc: the samples that begin on it. Mispredictions favour the rarer arc. */
	float *sources;
	/* P, with a row for each n. */
	float *passing;
	float beyond[MOST_SKID + 1]; /* the chance of a skid greater than n */
};

static inline uint32_t chain_size(const struct chain *chain)
{
	return chain->states.count - 1;
}

/* A row of states is followed by at least four zeros. */
static inline size_t chain_stride(const struct chain *chain)
{
	return (chain_size(chain) + 7) & ~(size_t)3;
}

static inline float *chain_passing(const struct chain *chain, unsigned left)
{
	return chain->passing + left * chain_stride(chain);
}

/* Fills in what follows `arcs`, in so many rounds. See fit.c. */
void chain_fit(struct chain *chain, unsigned rounds);
void chain_free(struct chain *chain);

/*
 * Follows a point's samples back from their state, and adds where they began to `causes`.
 * `last_ways` are those that the point's hints leave open for the first step back, or NULL for all.
 */
void chain_trace(const struct chain *chain, const struct skidded_point *skidded, uint32_t state,
		 const way_list *last_ways, cause_list *causes);
