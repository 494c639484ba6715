/* What `sepctl report` shows of stacks, as rows that are ready to print. */
#pragma once

#include "analyse/tree.h"

enum call_view_kind {
	VIEW_TOTALS,
	VIEW_TOP_DOWN,
	VIEW_BOTTOM_UP,
	VIEW_CALLERS,
	VIEW_CALLEES,
	VIEW_CALL_COUNTS,
};

/* In recursion, every call of a function starts a chain of callers or callees this long. */
enum { MOST_NEIGHBOUR_DEPTH = 64 };

struct call_view {
	enum call_view_kind kind;
	const char *function; /* whose callers or callees; in a tree, NULL or where it starts */
	bool by_line;
	double least_percent; /* of a tree's rows */
	/*
	 * 0 for no limit. But callers and callees then have one level, and a caller in a library
	 * has the user's nearest lines under it, if the stacks tell own code.
	 */
	uint32_t most_depth;
	uint32_t most_rows; /* 0 for no limit; a list has that many rows at each level */
};

/* One event's rows. A list of callers or callees is a tree too. */
struct call_section {
	const struct column *column;
	tree_rows rows;
	uint32_t rows_left_out;
};

typedef ARRAY(struct call_section) call_sections;

/* A section for each event. They refer to `stacks`. */
bool call_view_build(const struct call_view *view, const struct stacks *stacks,
		     call_sections *sections, GError **error);
void call_sections_free(call_sections *sections);
