/* Applies a struct filter to one recording, deciding once for each thread, location and mark. */
#pragma once

#include "profile/hits.h"

struct sieve {
	const struct recording *recording;
	const struct filter *filter;
	bool passes_all;
	uint32_t *thread_names;
	bool *functions; /* see functions_choose; NULL if all pass */
	uint8_t *threads, *locations, *marks, *event_types;
};

void sieve_init(struct sieve *sieve, const struct recording *recording,
		const struct filter *filter);
void sieve_free(struct sieve *sieve);
bool sieve_passes(struct sieve *sieve, const struct hit *hit);

/* Whether it chooses among the samples at all. */
bool filter_narrows(const struct filter *filter);

/* Whether a recording's samples say which CPU they fell on. */
bool hits_have_cpus(const struct recording *recording);

/* Whether any pattern matches. NULL matches all. */
bool patterns_match(char *const *patterns, const char *name);

/* Sets the flag of each string that is a function's name or symbol, and fits `typed` best. */
void functions_choose(const struct recording *recording, const char *typed, bool *chosen);
/* Whether the function at a place has a chosen name or symbol, or one that is inlined there has. */
bool place_is_chosen(const struct names *names, const struct place *place, const bool *chosen);

/* For each row of `threads`, that thread's last name, so that naming one does not split it in two.
 */
uint32_t *thread_names(const struct recording *recording);
