/*
 * The instructions on a sample's path that may have caused it, each with its likelihood.
 *
 * Distance is in instructions, or in cycles where the skid is mostly a delay in time. The interrupt
 * is taken at the first end of an instruction that is D or more after the cause; the calibration
 * gives P(D <= d) = taken(d). The records stop after a share of that, with P = stopped(d).
 *
 * Records that never stop lead up to the sample. Let x be the distance from the end of a candidate
 * to the sample, of which the last instruction takes `last`. The likelihood is
 *
 *	taken(x) - taken(x - last)
 *
 * Records that stop say only that this happened in the *tail*, the code that runs on from the
 * newest record's target until a branch is taken. Let x be the distance to that target, which is
 * negative for a candidate in the tail, and let the tail be left by exit e with the chance p[e], at
 * distance d[e] from the target. With `last` for the newest branch, the likelihood is
 *
 *	sum over e of p[e] * stopped(x + d[e]) - stopped(x - last)
 *
 * Cycles come from timed records, and are otherwise each instruction's plain ones. A stall that is
 * not seen uses up the delay, so a little is added for any shorter distance, and more if the
 * sample's last instruction is known to stall.
 *
 * If the records lead up to the sample, the counter's value past zero is the very distance in
 * branches or in instructions. In cycles, it tells which timed record holds the cause.
 */
#pragma once

#include "resolve/skid/path_model.h"

enum { IN_TAIL = LONGEST_PATH };

/* Its weight is certain + possible * rates[slot] * factors[slowness]. */
struct candidate {
	uint32_t slot;
	uint16_t run; /* of the route, or IN_TAIL */
	uint16_t slowness;
	float certain, possible;
};

typedef ARRAY(struct candidate) candidate_list;

/* Slots that the path shows to have run, with the chance `presence`, and whose rates applied. */
struct span {
	uint32_t first, end;
	float presence; /* and whatever else scales them */
	uint32_t slowness;
};

typedef ARRAY(struct span) span_list;

/* One path, in the model's terms. */
struct evidence {
	struct route route;
	uint32_t sampled; /* its slot, if the tail leads there and the records were still running */
	uint32_t overrun; /* as in struct branch_path */
};

/* These two append. The second returns the events that are certain in the spans. */
void candidates_list(const struct path_model *model, const struct evidence *evidence,
		     candidate_list *candidates);
float spans_list(const struct path_model *model, const struct evidence *evidence, span_list *spans);

static inline float candidate_weight(const struct path_model *model,
				     const struct candidate *candidate)
{
	return candidate->certain + candidate->possible * model->rates[candidate->slot] *
					    model->factors[candidate->slowness];
}
