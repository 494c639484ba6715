/*
 * The core types of a hybrid processor, kept in the fact "cores": [{name, cpus, lacking}], where
 * `lacking` names the event types that the type has no event for.
 */
#pragma once

#include "store/facts.h"

/* The position of a CPU's type in that list; 0 if it is not there. */
unsigned cores_type_of(const struct recording *recording, uint32_t cpu);
/* "" on a processor with one type. */
const char *cores_name(const struct recording *recording, unsigned type);
/* A bit for each type that lacks the event type. */
uint32_t cores_lacking(const struct recording *recording, const char *event_type);
