/* A fresh memory layout for each run, so that a lucky one is not taken for a gain. */
#pragma once

#include "collect/plan.h"

/* Affects the next process that this one starts, which will run the shell command given. */
void layout_refresh(const struct plan *plan, const char *command);
