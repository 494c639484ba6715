/* Why runs differ: what collector/conditions.c noted, as figures that can be set side by side. */
#pragma once

#include "compare/match.h"

enum condition {
	CONDITION_OTHER_LOAD, /* each is for the CPUs that the program ran on */
	CONDITION_SIBLING_LOAD,
	CONDITION_STEAL,
	CONDITION_MIGRATIONS,
	CONDITION_FREQUENCY,
	CONDITION_PROFILER,
	CONDITION_COUNT
};

struct condition_kind {
	const char *key, *title, *unit;
	double notable; /* a smaller difference is not worth a word */
	double harmful; /* a level that is worth a word even if all runs share it; or 0 */
};

struct conditions {
	double values[CONDITION_COUNT]; /* NAN where unknown */
};

/* The program is whatever was recorded, or the filter's processes. */
bool conditions_read(struct conditions *conditions, struct run *run, const struct filter *filter,
		     GError **error);

/* The figures that are known, and the recording's settings. */
json_t *conditions_json(const struct conditions *conditions, const struct recording *recording);

/* Notes what differed between the sides, and what disturbed both. */
void conditions_contrast(note_list *notes, const struct runs *runs,
			 const struct conditions *conditions);

/* Notes the runs whose `totals` stand apart, and what was unusual about them. */
void conditions_find_outliers(note_list *notes, const struct recording *const *recordings,
			      const struct conditions *conditions, const double *totals,
			      unsigned count);
