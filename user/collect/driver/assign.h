/* Putting events on counters. */
#pragma once

#include "collect/driver/driver.h"
#include "events/event.h"

/*
 * Gives each hardware event a counter on every core type that has it. An assignment's `event` is
 * the position in `events`, or lies beyond them for a companion that only has to count. Those with
 * no period get `frequency`; if that is 0, all only count.
 */
bool driver_assign(const struct driver *driver, const event_list *events, uint32_t frequency,
		   assignment_list *assignments, GError **error);
