/* The arrows that join jumps to their targets in the margin of a listing. */
#pragma once

#include <stdbool.h>

#include "base/array.h"

/* Between two rows, which are numbered in the order of printing. */
struct arrow {
	uint32_t from, to;
};

typedef ARRAY(struct arrow) arrow_list;

struct margin {
	ARRAY(struct margin_row) rows;
	unsigned lanes;
};

/* Short arrows are laid first and nearest the text. One that finds no room is left as its ends. */
void margin_init(struct margin *margin, uint32_t row_count, arrow_list *arrows);
void margin_free(struct margin *margin);

/* A jump whose target is not printed: `up` or down. */
void margin_point_away(struct margin *margin, uint32_t row, bool up);

/* Appends lanes + 1 characters: for a row, or for something printed just above it. */
void margin_draw(const struct margin *margin, uint32_t row, bool above, GString *out);
