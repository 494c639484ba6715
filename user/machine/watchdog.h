/* The NMI watchdog is a perf event on every CPU, so it must rest while the driver has the PMU. */
#pragma once

#include "machine/settings.h"

/* Sets *loan, or leaves it NULL if the watchdog is off. Return it only after the PMU. */
bool watchdog_suspend(struct loan **loan, GError **error);
