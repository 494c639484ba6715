/*
 * Call counts are samples of a MEASURE_CALLS measure. The point is the function's entry, the stack
 * is the one call that led there, and the weight is the number of calls.
 */
#pragma once

/* The measures' names. */
#define EXACT_CALLS "calls"
#define ESTIMATED_CALLS "estimated calls"
