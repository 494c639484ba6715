/* Sampling through the module. */
#pragma once

#include "collect/source.h"

source_opener driver_sampler_open;

/* Where the kernel cannot keep other users off the counters, it alone should hand them out. */
struct driver;
bool driver_check_sole_use(const struct driver *driver, const struct plan *plan, GError **error);
