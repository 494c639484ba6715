/* Applies a struct filter to one recording, deciding once for each thread, location and mark. */
#pragma once

#include "analyse/hits.h"

struct sieve {
	const struct recording *recording;
	const struct filter *filter;
	bool passes_all;
	uint32_t *thread_names;
	uint8_t *threads, *locations, *marks, *measures;
};

void sieve_init(struct sieve *sieve, const struct recording *recording,
		const struct filter *filter);
void sieve_free(struct sieve *sieve);
bool sieve_passes(struct sieve *sieve, const struct hit *hit);

/* Whether any pattern matches; a C++ name also matches without its parameters. NULL matches all. */
bool patterns_match(char *const *patterns, const char *name);

/* For each row of `threads`, that thread's last name, so that naming one does not split it in two.
 */
uint32_t *thread_names(const struct recording *recording);
