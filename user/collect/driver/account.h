/* What a reader must know of a collection by the driver: gaps, multiplexing and trouble. */
#pragma once

#include "collect/driver/driver.h"
#include "collect/source.h"

/* Counts a time in which the throttle stopped a CPU's counters, and lists the first few. */
void driver_account_gap(struct recording *recording, uint32_t cpu, const struct sep_gap *gap);

/* Adds the totals over all CPUs to the run's facts, and the notes. The driver is paused. */
void driver_account(const struct driver *driver, const assignment_list *assignments,
		    struct collection *collection);
