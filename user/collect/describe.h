#pragma once

#include "collect/source.h"

/* Sets the facts that say where, when and how the recording was made. */
void machine_describe(struct recording *recording, const struct plan *plan);
void machine_set_date(struct recording *recording, uint64_t wall_clock);
