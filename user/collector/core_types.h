/* Tells a recording of a hybrid processor's core types, and of the events that each lacks. */
#pragma once

#include "collect/source.h"

/* Call once the sampler is open. */
void core_types_describe(struct collection *collection);
