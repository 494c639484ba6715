/* The runs of many commits, and the commits at which a total stepped up or down. */
#pragma once

#include "compare/match.h"

struct commit {
	const char *name;
	unsigned first_run, run_count;
};

/* One total of one benchmark, for a unit of work. */
struct series {
	const char *benchmark, *event; /* the benchmark may be NULL */
	enum event_unit unit;
	double *values; /* the median of each commit's runs, or NAN */
};

struct shift {
	uint32_t commit, series;
	double percent, low, high;
	/* That moved the most in the same direction; NULL if none did, or it has no name. */
	const char *function, *module;
	double explained; /* its part of the whole change, from 0 to 1 */
};

/* It refers to the profile and the commits, which must outlive it. */
struct history {
	const struct profile *profile;
	const struct commit *commits;
	unsigned commit_count;
	const char *per; /* see work_unit */
	double risk; /* of any shift at all where there is none */
	ARRAY(struct series) series;
	ARRAY(struct shift) shifts; /* in the order of the commits */
	struct matches matches;
};

/* Set the members up to `commit_count`, and `risk`. Free it even if this fails. */
bool history_find_shifts(struct history *history, bool same_work, GError **error);
void history_free(struct history *history);
typedef struct history history_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(history_t, history_free)
