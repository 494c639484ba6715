/* The figures of `sepctl stat`: counts scaled, summed over CPUs, and averaged over runs. */
#pragma once

#include "count/counting.h"
#include "events/formula.h"

enum count_split { SPLIT_NONE, SPLIT_BY_CORE, SPLIT_BY_CPU };

/* A figure over several runs. */
struct series {
	double sum, squares;
	unsigned runs;
};

double series_mean(const struct series *series);
/* The mean's standard error. */
double series_error(const struct series *series);
/* Half the width of the mean's 95% interval; NAN from one run. */
double series_reach(const struct series *series);

struct count_row {
	struct series
		count; /* scaled, and in the event's unit; no runs if it never had a counter */
	uint64_t running, enabled;
	bool present;
};

/* The events of a CPU, of a core type, or of everything. */
struct count_part {
	uint32_t number; /* of the CPU or type */
	struct count_row *rows; /* one for each event */
};

struct count_table {
	const event_list *events;
	enum count_split split;
	ARRAY(struct count_part) parts;
	struct series seconds;
};

/* Adds one run, or one interval: what was counted since `before`, which may be NULL. */
void count_table_add(struct count_table *table, const struct counting *counting,
		     const struct count *before, uint64_t duration);
/* Keeps the events and the split. */
void count_table_clear(struct count_table *table);

/* The share of the time for which it had a counter: below 1 if it is an estimate. */
double count_row_share(const struct count_row *row);

/* Fills one reading for each of all_metrics(). */
void count_part_evaluate(const struct count_table *table, const struct count_part *part,
			 struct reading *readings);
