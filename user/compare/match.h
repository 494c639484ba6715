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

struct matches {
	struct identities identities;
	struct line_matcher *matcher;
	ARRAY(struct column) columns; /* one for each event; `total` is over all runs */
	ARRAY(struct total) column_totals; /* columns by runs */
	TABLE(struct matched_frame) frames;
	TABLE(struct matched_row) rows;
	ARRAY(struct total) totals; /* rows by runs */
	ARRAY(struct inlining_change) inlinings; /* by identity; there may be fewer */
};

/* The base's runs come first. Fails if sources or events differ; free the matches even then. */
bool matches_init(struct matches *matches, const struct profile *profile, unsigned base_count,
		  enum compared_by by, const struct search_paths *search, GError **error);
void matches_free(struct matches *matches);
