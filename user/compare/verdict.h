/* From the runs of one row or total to its interval and verdict. */
#pragma once

#include "compare/compare.h"

/*
 * Fills in a change from its runs. `grain` is the weight of one sample, or 0 if weights are not
 * counted in samples. With a `risk` of 0 there is no interval and no verdict.
 */
void verdict_reach(struct change *change, const struct comparison *comparison, double grain,
		   double risk);

/*
 * Takes back the verdicts that may come from code having moved between rows rather than having
 * changed its cost. The rows must still be in the order of the matches.
 */
void verdict_doubt_moves(struct comparison *comparison);
