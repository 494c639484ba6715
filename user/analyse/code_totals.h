/* One recording's samples at each location and source line, corrected and raw, for annotation. */
#pragma once

#include "profile/own.h"

struct tally {
	struct total self, raw;
	struct total inclusive; /* with what is called or inlined from here */
	/* Of self.count: blame that other instructions have a fair part in; blame that is a guess.
	 */
	uint64_t shared, doubtful;
};

void tally_add(struct tally *sum, const struct tally *more);

/* A source line as part of one real function, into which it may be inlined. */
struct function_line {
	uint32_t function, file, line; /* the key */
	enum rank rank;
};

/* Rows of other tables, listed by the function that they belong to. */
struct by_function {
	uint32_t *first; /* for each function */
	uint32_t *next; /* for each row; 0 ends a list */
};

/* Each array of tallies has a row of recording->event_types.count for each thing counted. */
struct code_totals {
	const struct recording *recording;
	TABLE(struct function_line) lines;
	/* For each scope: the one that it is shown as, which folding makes an outer one; its line.
	 */
	uint32_t *shown_scopes, *line_of_scope;
	struct tally *whole, *of_location, *of_line, *of_function;
	/* Like `of_function`: what falls on the user's lines in it, with the libraries that they
	 * call. Zeros, unless the filter folds libraries and names no module or function. */
	uint64_t *own_weights;
	struct by_function bodies, locations, function_lines;
	struct by_function
		body_locations; /* by body, of which a JIT's function may have thousands */
};

/* The filter's functions are ignored: they choose what is shown, not what is counted. */
bool code_totals_init(struct code_totals *totals, struct run *run, const struct filter *filter,
		      GError **error);
void code_totals_free(struct code_totals *totals);
