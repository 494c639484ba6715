#pragma once

#include "store/recording.h"

/* For a perf.data, or a recording whose collector was killed: the side files that are still there.
 */
void jit_find_leftovers(struct recording *recording);
