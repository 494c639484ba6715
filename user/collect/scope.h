/* Which threads -t, -u and -G choose. All are sampled, and the reducer asks here which to keep. */
#pragma once

#include "collect/source.h"

/* Tells the reducer whom to ask. It does nothing for a plan that has none of these options. */
source_opener scope_open;

/* Whether the plan has one of them. */
bool scope_is_narrowed(const struct plan *plan);
