/* How recordings account for themselves: source, attribution, and what was lost or left out. */
#pragma once

#include <stdio.h>

#include "profile/hits.h"
#include "show/text/terminal.h"

/* The first lines of every text report. */
void account_print(FILE *out, struct recording *const *recordings, unsigned count,
		   const struct filter *filter);
/* The notes alone, on standard error: for formats that have no place for them. */
void account_warn(struct recording *const *recordings, unsigned count);
/* An object with source, attribution, complete, lost, notes and the like. */
json_t *account_json(struct recording *const *recordings, unsigned count,
		     const struct filter *filter);
