/* Tells a recording what the module counted, and why samples may be missing. */
#pragma once

#include "collect/driver/driver.h"

void driver_account_for_shortfall(const struct driver *driver, bool precise,
				  struct recording *recording);
void driver_account_for_trouble(const struct driver *driver, struct recording *recording);
/* Returns the share of the time for which the event had a counter. */
double driver_account_for_event(const struct driver *driver, const event_list *events,
				uint32_t event, const char *name, struct recording *recording);

/* An event's count on one CPU. Where interrupts were lost, its twin knows better. */
uint64_t driver_count_of(const struct sep_ring_control *control, const event_list *events,
			 uint32_t event);
