/* Whether runs did the same work, or say how much they did. */
#pragma once

#include "compare/match.h"

/* What the runs' figures are for, such as "iteration"; NULL for a whole run. */
const char *work_unit(const struct runs *runs, bool same_work);

/* Why their times cannot be set side by side, with the remedy; or NULL. The caller frees it. */
char *work_obstacle(const struct runs *runs, bool same_work);
