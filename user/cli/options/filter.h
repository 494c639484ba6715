/* The options by which every reading command chooses samples, and where they are charged. */
#pragma once

#include "cli/command.h"
#include "profile/profile.h"

/* Parsing then fills the filter, which starts zeroed. */
void filter_add_options(struct filter *filter, struct options *options);
/* Frees what parsing put there. */
void filter_free_options(struct filter *filter);
