/* Contended cache lines in reports. Each takes NULL, and then prints nothing. */
#pragma once

#include <stdio.h>

#include "analyse/contention.h"

void contention_print(const struct contention *contention, const struct dictionary *dictionary,
		      bool full_names, FILE *out);
/* The member "contended", with a comma before it, if any memory access was sampled. */
void contention_append_json(GString *out, const struct contention *contention,
			    const struct dictionary *dictionary);
