/* What a comparison means for a build: whether it may pass, and whether more runs are needed. */
#pragma once

#include "compare/compare.h"

/* As a name to guard, it stands for the event that samples time: cycles, or the timer. */
#define GATE_CPU_TIME "cpu-time"
#define GATE_ELAPSED "elapsed"

struct gate {
	char **guarded; /* patterns of totals' names; NULL for all */
	double percent; /* by which they may grow; negative if there is no limit */
};

/* Why the gate cannot judge, or NULL. */
const char *gate_obstacle(const struct gate *gate, const struct comparison *comparison);

/*
 * What grew by more than the limit, in words that the caller frees; or NULL. That is a guarded
 * total, or a row whose growth is at least 1% of such a total, unless that has become faster.
 */
char *gate_regression(const struct gate *gate, const struct comparison *comparison);

/* Whether each benchmark has a guarded total that changed, or only such as did not. */
bool gate_is_settled(const struct gate *gate, const struct comparison *comparison);
