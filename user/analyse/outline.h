/* Sorted groups as an outline: each key's values under the one before, with subtotals. */
#pragma once

#include "analyse/group.h"

struct outline_entry {
	uint32_t row; /* one of the rows beneath it, which gives its value */
	uint32_t depth; /* the position of its key */
	uint32_t first_total; /* one for each column */
};

struct outline {
	ARRAY(struct outline_entry) entries; /* in reading order, heaviest first at each depth */
	ARRAY(struct total) totals;
};

/* Holds the first `rows` rows and the headings above them. Subtotals count every row. */
void outline_build(struct outline *outline, const struct groups *groups, uint32_t rows);
void outline_free(struct outline *outline);
