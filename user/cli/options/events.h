/* Turning -e and --preset into a plan's events. */
#pragma once

#include "collect/plan.h"

/* Adds -e, --preset and --event-files. */
void plan_add_event_options(struct plan *plan, GOptionContext *options);

/* After parsing, since the names depend on other options. With none, takes the default ones. */
bool plan_choose_events(struct plan *plan, GError **error);
