/* What the user asked to sample, in terms that either source can program. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"

/* What can cause an event, which decides how its skid is corrected. Stored in recordings. */
enum event_cause {
	CAUSE_TIME, /* cycles and timers: whichever instruction the processor waited for */
	CAUSE_INSTRUCTION, /* any instruction, equally */
	CAUSE_BRANCH,
	CAUSE_MEMORY,
	CAUSE_EXACT, /* the address is right as it is: software events, waits, allocations */
};

struct event {
	char *name; /* as reports show it, with :u or :k */
	enum event_cause cause;
	bool user, kernel;
	uint8_t precise; /* the number of p's in :p */
	uint64_t period; /* the mean, from sa=; 0 means the collection's frequency */

	/* For perf_event. */
	uint32_t perf_type;
	uint64_t perf_config, perf_config1;

	/* For the driver: the event-select fields for this machine's processor. */
	uint64_t select;
	bool has_select;
};

typedef ARRAY(struct event) event_list;

/* Appends the events of a list such as "cycles:u,r00c4:sa=20011". */
bool event_list_parse(event_list *events, const char *list, GError **error);
void event_list_free(event_list *events);

/* Whether the event needs a PMU. */
bool event_is_hardware(const struct event *event);
/* Whether it is the kernel's timer, whose periods are nanoseconds. */
bool event_is_timer(const struct event *event);
