#pragma once

#include "collect/source.h"

/* The best sampler that the plan allows: the driver, perf_event, or the timer. */
source_opener sampler_open;
