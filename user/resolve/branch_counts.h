/* Adds up a recording's paths. */
#pragma once

#include "store/recording.h"

/* Fills names.branch_counts and names.range_counts, in order of event type and then of branch. */
void branches_count(struct recording *recording);
