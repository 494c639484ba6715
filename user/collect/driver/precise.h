/* Which event, on which counter, gives exact samples. */
#pragma once

#include "collect/driver/driver.h"

/*
 * Turns an assignment's code into one that PEBS or IBS can sample, and narrows `counters` to those
 * that can do it. `best_taken` starts false for each core type: only one event can have the counter
 * with precise distribution. Fails with the reason and the remedy.
 */
bool driver_make_precise(const struct sep_pmu_info *pmu, const char *name,
			 struct sep_assignment *assignment, uint64_t *counters, bool *best_taken,
			 GError **error);
