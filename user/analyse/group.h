/* Sums the hits of a profile by the keys that the user chose. */
#pragma once

#include "profile/keys.h"

struct grouping {
	enum key keys[MOST_KEYS];
	unsigned key_count;

	bool offsets_as_names; /* see struct dictionary */
	bool by_count; /* rows are ranked by their samples, rather than by weight */
};

struct group {
	uint32_t values[MOST_KEYS]; /* one for each key; see groups_value */
};

struct run_squares {
	uint64_t earlier; /* the weight before the present recording */
	double sum; /* of the squares of each recording's weight */
};

/* It refers to no recording. */
struct groups {
	struct grouping grouping;
	struct dictionary dictionary;
	column_list columns;
	TABLE(struct group) rows;
	ARRAY(struct total) totals; /* rows by columns; see groups_total */
	ARRAY(struct run_squares) squares; /* likewise, if there are several recordings */
	uint32_t recording_count;
};

/* The rows come heaviest first. Fails if the samples are damaged; free the groups even then. */
bool groups_init(struct groups *groups, const struct profile *profile,
		 const struct grouping *grouping, GError **error);
void groups_free(struct groups *groups);
typedef struct groups groups_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(groups_t, groups_free)

static inline const struct total *groups_total(const struct groups *groups, uint32_t row,
					       uint32_t column)
{
	return &groups->totals.items[(size_t)row * groups->columns.count + column];
}

/* What a row holds for its nth key, unless that is the stack. */
static inline const struct value *groups_value(const struct groups *groups, uint32_t row,
					       unsigned n)
{
	return &groups->dictionary.values.items[groups->rows.items[row].values[n]];
}

/* The frames of a row whose nth key is the stack: see stack_frames. */
static inline const struct value **groups_frames(const struct groups *groups, uint32_t row,
						 unsigned n)
{
	return stack_frames(&groups->dictionary, groups->rows.items[row].values[n]);
}

/* The position of a key in the grouping, or -1. */
int grouping_find(const struct grouping *grouping, enum key key);

/* The filter, asking also for what the keys need of each hit. */
struct filter grouping_filter(const struct grouping *grouping, const struct filter *filter);

/* The column that a row's share is taken from: its own event's if it has one, else the first. */
uint32_t groups_lead_column(const struct groups *groups, uint32_t row);
/* A row's share of a column's weight, in percent. */
double groups_percent(const struct groups *groups, uint32_t row, uint32_t column);
/* The half-width of that share's 95% interval, from sampling alone, in points. */
double column_error(const struct column *column, double percent);

/* Whether a column only tells more about the samples in the first: leaks, or blocked time. */
bool column_is_breakdown(const struct groups *groups, const struct column *column);

/* The samples of one row, and of all. Columns that describe the same samples count once. */
uint64_t groups_row_samples(const struct groups *groups, uint32_t row);
uint64_t groups_samples(const struct groups *groups);

/* A row's weight in an average recording, and the reach of its 95% interval (NAN from one). */
struct run_mean {
	double mean, reach;
};
/* Only for several recordings. */
struct run_mean groups_run_mean(const struct groups *groups, uint32_t row, uint32_t column);

static inline const struct value *field_value(const struct groups *groups, uint32_t row,
					      const struct report_field *field)
{
	const struct value *value = groups_value(groups, row, field->key);

	return field->of_owner ? &groups->dictionary.values.items[value->owner] : value;
}

struct outline_entry {
	uint32_t row; /* one of the rows beneath it, which gives its value */
	uint32_t depth; /* the position of its key */
	uint32_t first_total; /* one for each column */
};

/* The rows as an outline: each key's values under the one before, with subtotals. */
struct outline {
	ARRAY(struct outline_entry) entries; /* in reading order, heaviest first at each depth */
	ARRAY(struct total) totals;
};

/* Holds the first `rows` rows and the headings above them. Subtotals count every row. */
void outline_build(struct outline *outline, const struct groups *groups, uint32_t rows);
void outline_free(struct outline *outline);
