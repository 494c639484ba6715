/* The metrics of sorted groups: for each row, for each heading of an outline, and for the whole. */
#pragma once

#include "analyse/group.h"
#include "events/formula.h"

/* The rows that agree in their first `keys` keys. */
struct subtotal {
	struct group group;
	uint32_t keys;
	uint32_t core_types; /* a bit for each that it has samples on */
};

/* A zeroed table has no metrics, and nothing lacking. */
struct metric_table {
	const struct groups *groups;
	ARRAY(uint32_t) columns; /* the positions in all_metrics() of those that can be had */

	ARRAY(struct metric_term) terms; /* the groups' columns, then what memory accesses add */
	TABLE(struct subtotal) subtotals;
	ARRAY(struct total) totals; /* subtotals by terms */
};

/* Fails if the samples are damaged; free the table even then. */
bool metric_table_build(struct metric_table *table, struct groups *groups,
			const struct profile *profile, GError **error);
void metric_table_free(struct metric_table *table);
typedef struct metric_table metric_table_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(metric_table_t, metric_table_free)

/* One for each of all_metrics(), over the rows that share this row's first `keys`. Free them. */
struct reading *metric_table_read(struct metric_table *table, uint32_t row, unsigned keys);

/* Whether all of those rows ran on cores that lack one of the groups' columns. */
bool metric_table_lacks(struct metric_table *table, uint32_t row, unsigned keys, uint32_t column);
