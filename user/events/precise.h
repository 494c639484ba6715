/* What PEBS and IBS can say of an event, whichever source samples it. */
#pragma once

#include "events/event.h"

enum precision {
	PRECISION_EXACT,
	PRECISION_NONE, /* PEBS would write no record */
	PRECISION_UNPROMISED, /* it writes one, but Intel does not list the event as precise */
	PRECISION_TAGGED, /* IBS names an instruction, but not the one that spent the cycles */
};

/* The code to give PEBS in this one's place; usually the same. */
uint64_t precise_code_of(enum design design, uint64_t code);
/* The worst on any type of core, were the event to have :p. */
enum precision precision_of(const struct event *event);
