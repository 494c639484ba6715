/* Getting hold of /dev/sep. */
#pragma once

#include "base/error.h"

/* Loads the module if need be. Fails with -1 and one line that gives the reason and the remedy. */
int driver_open_device(GError **error);

bool driver_fail_no_pmu(GError **error);

/* False where the kernel drives no PMU, so that neither sampler has one. */
bool driver_kernel_found_pmu(void);
