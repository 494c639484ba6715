/* What a reader must know of a collection by the driver: its gaps, its multiplexing and its
 * mishaps. */
#pragma once

#include "collect/driver/driver.h"
#include "collect/source.h"

/* Adds to the fact "gaps": [{cpu, start, end}], in nanoseconds since the recording began. */
void driver_account_gap(struct recording *recording, uint32_t cpu, const struct sep_gap *gap);

/*
 * Adds the notes and the facts "throttled_time", "filtered" and "counted": [{event, count, running,
 * enabled}], summed over CPUs. The driver is paused.
 */
void driver_account(const struct driver *driver, const assignment_list *assignments,
		    struct collection *collection);
