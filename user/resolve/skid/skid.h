/* Moves inexact samples to the instructions that caused them. */
#pragma once

#include "resolve/image.h"

/*
 * Fills recording->names.blames, and adds the locations that they refer to, so it runs before
 * locations are named. `images` has an entry for each module, NULL where the code is unknown.
 * `sums` has one for each point. A point with no blames keeps its samples.
 */
void skid_correct(struct recording *recording, struct image *const *images,
		  const struct point_sum *sums);
