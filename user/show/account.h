/* How recordings account for themselves: source, attribution, and what was lost or left out. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"
#include "show/text/terminal.h"

/* The first lines of every text report. */
void account_print(FILE *out, const struct profile *profile);
/* The notes alone, on standard error: for formats that have no place for them. */
void account_say_notes(const struct profile *profile);
/* An object with source, attribution, complete, lost, notes and the like. */
json_t *account_json(const struct profile *profile);
