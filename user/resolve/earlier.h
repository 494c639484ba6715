/* The names that a recording had before it was resolved again. None of them may be lost. */
#pragma once

#include "resolve/merge.h"

struct earlier {
	struct names names; /* their strings are still the recording's */
	struct merge merge;
	bool *kept; /* for each module: its earlier names are the better ones */
};

/* Takes the names out of the recording, which is left with none. */
void earlier_take(struct earlier *earlier, struct recording *recording);
void earlier_free(struct earlier *earlier);

/* The place that a location had, or NULL. */
static inline const struct place *earlier_place(const struct earlier *earlier, uint32_t location)
{
	return location < earlier->names.places.count ? &earlier->names.places.items[location]
						      : NULL;
}

/* More for a name, more again for a line, and for each inlined frame. */
uint64_t place_worth(const struct names *names, const struct place *place);

/*
 * Call last. Brings back the code, labels, sources and corrections that could not be worked out
 * again. `readable` says of each module whether its code could be read this time.
 */
void earlier_restore(struct earlier *earlier, const bool *readable);
