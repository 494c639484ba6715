/* Call trees: top-down from the roots to the hotspots, and bottom-up from them to their callers. */
#pragma once

#include "profile/stacks.h"

struct tree_options {
	bool bottom_up;
	bool by_line; /* a row for each calling line, rather than for each function */
	/*
	 * If given, a flag for each function: the tree starts at these. Top-down that is at their
	 * outermost call on a stack, bottom-up at their innermost; either way with their total.
	 */
	const bool *roots;
	uint64_t least_weight; /* lighter rows are left out, and cost nothing */
	uint32_t most_depth; /* 0 for no limit */
};

struct tree_row {
	uint32_t parent; /* an earlier row; 0 at the top */
	uint32_t depth; /* from 0 */
	uint32_t function;
	bool inlined;
	bool indirect; /* library frames between it and its parent are left out */
	/*
	 * The line of the call between this row and its parent; bottom-up, a top row has the line
	 * that was sampled. Where there are several, this is the heaviest.
	 */
	uint32_t file, line, line_count;
	struct total total;
	struct total self; /* top-down, what fell in the function; bottom-up, in top rows only */
	struct total left_out; /* the children that are too light or too deep */
};

/* Each row is followed by its descendants, heaviest first. Row 0 stands for the whole. */
typedef ARRAY(struct tree_row) tree_rows;

/* Fills an empty list, which the caller frees. */
void tree_build(tree_rows *rows, const struct stacks *stacks, uint32_t column,
		const struct tree_options *options);
