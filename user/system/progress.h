/* A line on a terminal's standard error, shown once a piece of work has taken a second. */
#pragma once

#include <stdint.h>

/* Cheap enough to call often, from any thread. */
void progress_update(const char *activity, uint64_t done, uint64_t total);
/* Erases the line and restarts the clock. */
void progress_end(void);
