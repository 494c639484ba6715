/* Sums the hits of one or more recordings by the keys that the user chose. */
#pragma once

#include "profile/hits.h"
#include "profile/keys.h"

struct total {
	uint64_t count, weight;
};

static inline void total_add(struct total *sum, struct total more)
{
	sum->count += more.count;
	sum->weight += more.weight;
}

static inline bool total_is_empty(struct total total)
{
	return !total.count && !total.weight;
}

/* By weight. */
static inline double total_percent(struct total part, struct total whole)
{
	return whole.weight ? 100.0 * part.weight / whole.weight : 0;
}

/* One kind of weight: an event, in one recording or in all of them. */
struct column {
	const char *name;
	enum event_unit unit;
	enum event_kind kind;
	uint32_t recording; /* with `by_recording` */
	struct total total;
	uint32_t runs; /* the recordings that have it */
};

typedef ARRAY(struct column) column_list;

/* The position of a column, which is added if it is new. Names are compared by address. */
uint32_t columns_find(column_list *columns, struct column wanted);

struct grouping {
	enum key keys[MOST_KEYS];
	unsigned key_count;
	bool by_recording; /* a column for each recording and event, rather than for each event */
	bool by_count; /* rows are ranked by their samples, rather than by weight */
};

struct group {
	uint32_t values[MOST_KEYS]; /* one for each key; see groups_value */
};

struct group_cell {
	uint32_t row, column;
	struct total total;
	uint64_t earlier; /* its weight before the present recording */
	double squares; /* of each recording's weight */
};

/* It refers to no recording once they have been added. */
struct groups {
	struct grouping grouping;
	struct dictionary dictionary;
	column_list columns;
	TABLE(struct group) rows;
	ARRAY(struct total) totals; /* rows by columns, once sorted; see groups_total */
	ARRAY(double) squares; /* likewise, if there are several recordings */
	TABLE(struct group_cell) cells;
	uint32_t recording_count;
};

void groups_init(struct groups *groups, const struct grouping *grouping);
void groups_free(struct groups *groups);
typedef struct groups groups_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(groups_t, groups_free)

/* Rows of different recordings are matched by their names. */
bool groups_add(struct groups *groups, struct recording *recording, const struct filter *filter,
		GError **error);

/* Call once, after the last groups_add: orders the rows, heaviest first, and fills `totals`. */
void groups_sort(struct groups *groups);

static inline const struct total *groups_total(const struct groups *groups, uint32_t row,
					       uint32_t column)
{
	return &groups->totals.items[(size_t)row * groups->columns.count + column];
}

/* What a row holds for its nth key. */
static inline const struct value *groups_value(const struct groups *groups, uint32_t row,
					       unsigned n)
{
	return &groups->dictionary.values.items[groups->rows.items[row].values[n]];
}

/* The position of a key in the grouping, or -1. */
int grouping_find(const struct grouping *grouping, enum key key);
/* Whether no key looks at a sample's stack, thread, CPU, mark or detail. */
bool grouping_follows_from_points(const struct grouping *grouping);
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
