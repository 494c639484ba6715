/* Reads what a command prints, for the results of benchmarks and for counts of work. */
#pragma once

#include "collect/plan.h"

/* One line of output, with the times at which its first and last bytes arrived. */
struct output_line {
	const char *text;
	uint64_t began, ended;
};

/* A struct measurement, before it has a place in the recording. Times are the collector's. */
struct result {
	char *benchmark;
	enum harness harness;
	uint64_t from, to;
	double length, iteration; /* in nanoseconds */
};

/* Set `plan`, and zero the rest. */
struct results {
	const struct plan *plan;
	unsigned usual_cpus; /* that the command was given; the collector keeps to fewer */
	ARRAY(struct result) found; /* the last may still change */
	double work; /* 0 if none was stated */
	double mentioned; /* a count of iterations or the like, which nothing says is the work */
	const char *mentioned_as;
	enum harness harness; /* that has shown itself, if only by a heading */

	GRegex **patterns;
	struct result pending;
	char *package;
	unsigned packages;
	GData *first_printed; /* by the name that it gave */
	double iterations, last_iterations, repetitions;
	bool has_statistics; /* the last benchmark does */
	uint64_t last_result;
};

void results_read(struct results *results, const struct output_line *line);
void results_free(struct results *results);

/* The harness that a command line evidently runs, or HARNESS_NONE. `surely` says that it runs one.
 */
enum harness harness_of_command(const struct plan *plan, bool surely);
