/* Putting events on counters. */
#pragma once

#include "collect/driver.h"
#include "events/event.h"

/*
 * Places every event on each core type, in as few groups as it can. A placement's `event` is the
 * position in `events`. Those with no period get `frequency`; if that is 0, they only count.
 */
bool driver_place(const struct driver *driver, const event_list *events, uint32_t frequency,
		  placement_list *placements, GError **error);
