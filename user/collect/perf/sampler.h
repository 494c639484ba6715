/* Sampling without the driver. */
#pragma once

#include "collect/source.h"

/* The plan's events, through perf_event. */
source_opener perf_sampler_open;
/* The same with the timer in place of cycles, which needs no PMU. */
source_opener timer_sampler_open;
