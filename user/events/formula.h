/* Working out metrics, each with the error that it inherits from its events. */
#pragma once

#include "events/preset.h"

/* An event's total, or another figure that formulas can name. */
struct term {
	const char *name;
	double value, error; /* its standard error */
};

typedef ARRAY(struct term) term_list;

/*
 * The name by which formulas know an event: "instructions:u" for "INST_RETIRED.ANY:u". Interned.
 * Events combine only with others of the same modes.
 */
const char *term_name_of(const char *event);

struct reading {
	bool possible; /* its events were all there */
	bool shown; /* and had enough samples */
	bool bad; /* beyond doubt, and no finer metric says why */
	double value;
};

/* Fills one reading for each of all_metrics(). */
void metrics_evaluate(const term_list *terms, struct reading *readings);
