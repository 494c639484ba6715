/*
 * Code as a Markov chain of basic blocks, for samples that land a varying distance after their
 * cause. Some instructions are the origins of events, and each sample then wanders on through the
 * chain. The origins' rates and the odds of each branch are fitted so that the chain explains where
 * samples landed.
 *
 * A sample skids n instructions with the chance chances[n], and more than n with the chance
 * beyond[n]. Those that arrive at block j and land n instructions after its first, and those that
 * leave it and land n instructions after the next block's first, are
 *
 *	arriving[j][n] = beyond[n] * inflow[j]
 *		+ sum over arcs a = i->j of (odds[a] * leaving[i][n] + misses[a] * chances[n+1])
 *	leaving[j][n] = arriving[j][length + n]
 *		+ sum over j's origins of rate * chances[length + n - index]
 *
 * For time, each instruction also gets `runs` samples, for the one cycle that it takes in any case.
 * Those are in proportion to how often it runs, both before skid and after, so they are not moved.
 */
#pragma once

#include "resolve/skid/causes.h"

/* What an event counts, as far as that says where to look for its causes. */
enum counted { COUNTS_TIME, COUNTS_ACCESSES, COUNTS_BRANCHES, COUNTS_SOME_BRANCHES, COUNTS_MISSES };

/* A fitted number, with what the last round made of it before momentum was added. */
struct estimate {
	float value, last;
};

struct span {
	uint32_t first, end;
};

static inline bool span_is_empty(struct span span)
{
	return span.first == span.end;
}

#define for_span(item, array, span)                                                 \
	for (__typeof__(*(array)->items) *item = (array)->items + (span).first,     \
					 *end_##item = (array)->items + (span).end; \
	     item < end_##item; item++)

/* An instruction that can cause the event. */
struct origin {
	uint32_t node;
	uint8_t index; /* in its block */
	uint8_t effort; /* enum effort */
	bool uses_memory;
	float stall_factor; /* see heat.h */
	struct estimate rate;
	float events; /* the samples that it is expected to account for */
};

/* An instruction with samples. */
struct sampled {
	uint32_t index;
	float samples, ratio; /* to the number predicted */
};

struct arc {
	uint32_t from, to; /* blocks */
	uint32_t kind; /* enum way_kind */
	struct estimate odds;
	struct estimate misses; /* mispredictions, which favour the rarer arcs */
	float crossed,
		started; /* the samples that are expected to pass along it, and to begin on it */
};

enum { LONGEST_BLOCK = 256 };

struct block {
	uint32_t last, first; /* nodes; the last is the key */
	uint16_t length;
	uint8_t flow; /* of the last instruction */
	bool is_guessed; /* it can be mispredicted, and that counts */
	bool open; /* it may be reached from code that is not in the chain */
	uint8_t distance; /* from its first instruction to the nearest sample ahead */
	struct span origins, sampled, arcs_in, arcs_out;
	struct estimate runs, inflow;
	float samples;
	float growth; /* the runs that its samples show, over those that flow into it */
	float density; /* the usual events of an instruction, over it and those just before */
	float traffic; /* the samples that are expected to begin in it, pass it or land in it */
	float entered, plain; /* those expected to be inflow, and plain cycles */
};

struct chain {
	struct graph *graph;
	const struct skid *skid;
	enum counted counted;
	TABLE(struct block) blocks; /* in address order, once the chain is built */
	ARRAY(struct origin) origins;
	ARRAY(struct sampled) sampled;
	ARRAY(struct arc) arcs; /* those into a block are together */
	node_list arcs_out; /* their numbers, with those out of a block together */

	/* These have zeros on both sides, as far as a block can reach. */
	const float *chances, *beyond;
	unsigned width; /* of a row: the longest skid, rounded up */
	float *leaving; /* a row for each block */
	float *worth; /* see flow.c: a row of ones, and one for each block that was fitted */
	uint32_t *rows; /* of that, for each block; 0 if it is not being fitted */
	node_list active; /* the blocks that are still being fitted, in address order */
	float traced; /* the share of a point's samples that stand for them all */
	bool *stale; /* for each block */
};

static inline float *chain_row(const struct chain *chain, float *rows, uint32_t block)
{
	return rows + (size_t)block * chain->width;
}

/* flow.c: works out `leaving` and each ratio from the estimates. */
void chain_predict(struct chain *chain);
/* Then shares the samples out among the origins, arcs, inflows and plain cycles. */
void chain_expect(struct chain *chain);
/* Stops fitting the blocks with less traffic. */
void chain_retire(struct chain *chain, float least_traffic);

/* fit.c: `work` is the number of turns that blocks may have in all; one with many arcs takes more.
 */
void chain_fit(struct chain *chain, double work);

/*
 * trace.c: follows a point's samples back from an instruction of a block, and adds where they began
 * to `causes`. `last_ways` are those into the block that the point's hints leave open, or NULL.
 */
void chain_trace(const struct chain *chain, const struct skidded_point *skidded, uint32_t block,
		 unsigned index, const way_list *last_ways, cause_list *causes);
