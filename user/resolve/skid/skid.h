/* Moves inexact samples to the instructions that caused them. */
#pragma once

#include "resolve/image.h"

/*
 * Fills recording->names.blames, and adds the locations that they refer to, so it runs before
 * locations are named. `images` has an entry for each module, NULL where the code is unknown.
 * A point with no blames keeps its samples. With `by_function`, so may one whose causes all lie in
 * its own function.
 */
void skid_correct(struct recording *recording, struct image *const *images, bool by_function);
