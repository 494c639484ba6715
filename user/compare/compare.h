/* Did the change help? Two sets of runs in, changes with intervals and verdicts out. */
#pragma once

#include "base/name.h"
#include "compare/conditions.h"
#include "compare/match.h"

enum { FEWEST_RUNS = 3, ADVISED_RUNS = 5 };

enum verdict { VERDICT_INCONCLUSIVE, VERDICT_NO_CHANGE, VERDICT_FASTER, VERDICT_SLOWER };
extern const char *const verdict_names[];

struct change {
	const char *event; /* "elapsed" for the wall clock */
	const char *benchmark; /* or NULL */
	enum event_unit unit;
	bool is_cpu_time;
	bool is_measured; /* in every run; otherwise it is not shown */
	double *runs; /* each run's weight for a unit of work, in the order of the comparison's runs
		       */
	double means[SIDES];
	double percent;
	double low, high; /* NAN where there is too little to tell */
	enum verdict verdict;
	unsigned runs_needed; /* on each side, to settle it; 0 if more runs are not the answer */
	char *remark; /* or NULL */
};

/* What is unknown, or not what is compared, is NULL. */
struct changed_row {
	struct change change;
	const char *function, *module;
	const char *file; /* that tells the function from a namesake */
	struct source_line lines[SIDES];
	struct full_name *stack; /* from the outermost caller */
	unsigned depth;
	double share; /* of its event's total on the side where that is larger, from 0 to 1 */
	uint32_t column;
};

struct comparing {
	enum compared_by by;

	const struct search_paths *search; /* for sources; may be NULL */
	double risk; /* of any false verdict, or any interval that misses, in the whole comparison
		      */
	double margin; /* the largest change, in percent, that "no change" may hide */
	bool same_work; /* the user vouches that every run did */
};

/* It refers to the recordings, which must outlive it. */
struct comparison {
	struct comparing how;
	struct runs runs; /* those of a bench in the order of their rounds */
	struct profile profile; /* of those */
	bool interleaved; /* one bench made them all */
	bool paired; /* and both sides have the same rounds */
	const char *per; /* see work_unit */
	char *obstacle; /* why it gives no verdicts at all, or NULL if it does */
	ARRAY(struct change) totals; /* each column's; then each benchmark's elapsed time */
	ARRAY(struct changed_row) rows; /* by column; verdicts first, then the heaviest */
	struct conditions *conditions; /* of each run */
	note_list notes;
	struct matches matches;
};

/* Compares some of the recordings of `all`, under its filter. NULL if they are not comparable. */
struct comparison *compare(const struct profile *all, const struct runs *runs,
			   const struct comparing *how, GError **error);
void comparison_free(struct comparison *comparison);

/* After how many rounds a bench that runs until it is settled next looks at its verdicts. */
unsigned comparison_next_look(unsigned rounds);
