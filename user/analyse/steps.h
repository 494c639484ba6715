/* Finds the lasting steps in a series that drifts, is noisy, and has outliers. */
#pragma once

#include "base/array.h"

enum { SHORTEST_SERIES = 8 };

struct series_step {
	uint32_t at; /* the first value on the new level */
	double size, error;
};

typedef ARRAY(struct series_step) series_steps;

/*
 * Appends them in order. `risk` is that of finding any in a series that has none. A value that is
 * missing is NAN. Noise is taken to be at least `least_noise`.
 */
void steps_find(const double *values, uint32_t count, double risk, double least_noise,
		series_steps *steps);
