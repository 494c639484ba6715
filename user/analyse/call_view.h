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

struct call_view {
	enum call_view_kind kind;
	const char *function; /* whose callers or callees; in a tree, NULL or where it starts */
	bool by_line;
	double least_percent; /* of a tree's rows */
	uint32_t most_depth,
		most_rows; /* 0 for no limit; a list has that many rows at each level */
};

/* One event's rows. A list of callers or callees is a tree of two levels. */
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
