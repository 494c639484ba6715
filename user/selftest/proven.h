/* Opens a hardware sampler with no more and no less than this machine has shown to work. */
#pragma once

#include "collect/source.h"

/* Each makes the quick check first, and adds what the self-test has passed. */
source_opener proven_driver_open, proven_perf_open;
