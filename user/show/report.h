/* Prints sorted groups. */
#pragma once

#include "analyse/contention.h"
#include "analyse/group.h"
#include "analyse/metrics.h"
#include "show/text/format.h"

struct report {
	const struct groups *groups;
	const struct profile *profile;
	uint32_t rows; /* how many to show; at most all */
	bool nested; /* text: each key under the one before, with subtotals */
	bool on_screen; /* text: a row is one line, and no notes follow the last */
	struct metric_table *metrics;
	const struct contention *contention;
};

/* Each prints the first `rows` groups: as a table for people, or as data. */
void report_print_text(const struct report *report, FILE *out);
void report_print_csv(const struct report *report, FILE *out);
void report_print_json(const struct report *report, FILE *out);
