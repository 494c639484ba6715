/* Copies names into a recording, from one module's own tables or from what it held before. */
#pragma once

#include "store/recording.h"

struct merge {
	struct recording *to;
	const struct names *from;
	const struct pool *from_strings;
	/* Where each row went; 0 until it is first needed. */
	uint32_t *strings, *functions, *scopes, *bodies;
};

void merge_begin(struct merge *merge, struct recording *to, const struct names *from,
		 const struct pool *from_strings);
void merge_end(struct merge *merge);

/* Copies all bodies, labels and source files, with whatever they refer to. */
void merge_tables(struct merge *merge, bool sources_only);
/* Copies what a place refers to, and returns it as the recording will hold it. */
struct place merge_place(struct merge *merge, uint32_t place);

/* The names that a recording had before it was resolved again. None of them may be lost. */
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
