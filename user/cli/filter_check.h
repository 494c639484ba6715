/* Says so when a filter matches nothing, which would otherwise look like a program at rest. */
#pragma once

#include "profile/hits.h"

/* Fails if --event names none of their events. Otherwise it may add a note, of topic "filter". */
bool filter_check(const struct filter *filter, struct recording *const *recordings, unsigned count,
		  GError **error);
