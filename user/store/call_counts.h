/*
 * Call counts are samples of a KIND_CALLS event type. The point is the function's entry, the stack
 * is the one call that led there, and the weight is the number of calls.
 */
#pragma once

#include <stdbool.h>

/* The event types' names. */
#define EXACT_CALLS "calls"
#define ESTIMATED_CALLS "estimated calls"

/* Whether samples of the event of this name, given branch records, can estimate calls. */
bool counts_all_branches(const char *event);
