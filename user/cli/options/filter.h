/* The options by which every reading command chooses samples, and where they are charged. */
#pragma once

#include "profile/hits.h"

/* Parsing then fills the filter, which starts zeroed. */
void filter_add_options(struct filter *filter, GOptionContext *options);
/* Frees what parsing put there. */
void filter_free_options(struct filter *filter);
