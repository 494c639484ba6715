/* The runs of both sides of a comparison, summed into rows that mean the same in all of them. */
#pragma once

#include "analyse/group.h"
#include "compare/line_match.h"
#include "profile/identity.h"

enum compared_by {
	COMPARE_BY_FUNCTION,
	COMPARE_BY_LINE,
	COMPARE_BY_STACK,
	COMPARE_BY_MODULE,
	COMPARE_BY_INCLUSIVE, /* a function, with all that it calls */
};

/* NULL-ended. */
extern const char *const compared_by_names[];

/* The base side's recordings, then the new side's. */
struct runs {
	const struct recording **recordings;
	unsigned counts[SIDES];
};

static inline unsigned runs_count(const struct runs *runs)
{
	return runs->counts[BASE] + runs->counts[NEW];
}

static inline unsigned runs_first(const struct runs *runs, enum side side)
{
	return side == NEW ? runs->counts[BASE] : 0;
}

struct matched_frame {
	uint32_t caller, identity;
};

struct matched_row {
	uint32_t column;
	uint32_t identity; /* for COMPARE_BY_MODULE, that of the module's unnamed code */
	uint32_t stack; /* its innermost frame */
	struct line_key line;
};

/* A function that is inlined more on one side than on the other. Its samples follow it. */
struct inlining_change {
	double own[SIDES], inlined[SIDES]; /* samples */
	uint32_t host; /* an identity that it is inlined into */
	bool changed;
	enum side more;
};

/* What one run did of one benchmark. */
struct work {
	double amount; /* by which its samples are divided; 0 if they are not known */
	double elapsed; /* of one unit; 0 if that is not known */
};

/* Without a harness there is one, whose name is NULL: the whole run. */
struct matched_benchmark {
	const char *name;
	struct work *works; /* for each run */
	bool by_time_alone; /* as in struct benchmark */
};

struct matches {
	struct identities identities;
	struct line_matcher *matcher;
	ARRAY(struct matched_benchmark) benchmarks;
	unsigned event_count;
	uint32_t cpu_time; /* the event that samples that; or UINT32_MAX */
	ARRAY(struct column) columns; /* benchmarks by events; `total` is over all runs */
	ARRAY(struct total) column_totals; /* columns by runs */
	TABLE(struct matched_frame) frames;
	TABLE(struct matched_row) rows;
	ARRAY(struct total) totals; /* rows by runs */
	ARRAY(struct inlining_change) inlinings; /* by identity; there may be fewer */
};

/* One of the identities' strings; NULL for none. */
static inline const char *matches_text(const struct matches *matches, uint32_t string)
{
	return string ? pool_text(&matches->identities.strings, string) : NULL;
}

static inline const struct matched_benchmark *matches_benchmark(const struct matches *matches,
								uint32_t column)
{
	return &matches->benchmarks.items[column / matches->event_count];
}

/*
 * The base's runs come first. With `per_unit`, every run has benchmarks, or every run states its
 * work. Fails if sources or events differ; free the matches even then.
 */
bool matches_init(struct matches *matches, const struct profile *profile, unsigned base_count,
		  enum compared_by by, bool per_unit, const struct search_paths *search,
		  GError **error);
void matches_free(struct matches *matches);
