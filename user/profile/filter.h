/* Applies a filter to one run, deciding once for each thread, location and mark. */
#pragma once

#include "profile/profile.h"

struct selection {
	const struct run *run;
	const struct recording *recording;
	const struct filter *filter;
	bool passes_all;

	bool *functions; /* see functions_choose; NULL if all pass */
	uint8_t *threads, *locations, *marks, *benchmarks, *event_types;
};

void selection_init(struct selection *selection, const struct run *run,
		    const struct filter *filter);
void selection_free(struct selection *selection);
/* Whether the filter lets the hit through. */
bool selection_passes(struct selection *selection, const struct hit *hit);

/* Whether it chooses among the samples at all. */
bool filter_narrows(const struct filter *filter);

/* Whether a recording's samples say which CPU they fell on. */
bool hits_have_cpus(const struct recording *recording);
/* True also if the samples cannot be read, which the view itself will then say. */
bool hits_have_marks(const struct recording *recording);

/* Whether any pattern matches. NULL matches all. */
bool patterns_match(char *const *patterns, const char *name);

/* A flag for each function, and then one for each string, as a symbol. The caller frees them. */
bool *choice_new(const struct recording *recording);
/* Sets the flags of the functions and symbols that fit `typed` best. */
void functions_choose(const struct recording *recording, const char *typed, bool *chosen);

static inline bool body_is_chosen(const struct names *names, uint32_t body, const bool *chosen)
{
	return chosen[names->functions.count + names->bodies.items[body].symbol];
}

/* Whether a location's symbol is chosen, or the name of a frame there from `scope` outwards. */
bool location_is_chosen(const struct recording *recording, uint32_t location, uint32_t scope,
			const bool *chosen);

/* The row of the recording's first event type of a kind, or 0. */
uint32_t event_type_of_kind(const struct recording *recording, enum event_kind kind);
/* Call counts are wanted only on request. */
bool filter_wants_event_type(const struct filter *filter, const struct recording *recording,
			     uint32_t event_type);
/*
 * The row of the event type that stands for the whole recording, since the others only break it
 * down: bytes allocated, or wall-clock time. 0 if there is none, or the filter names the event
 * types.
 */
uint32_t filter_main_event_type(const struct filter *filter, const struct recording *recording);
