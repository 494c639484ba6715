/* Which lines of one text became which lines of another. */
#pragma once

#include <stdint.h>

/*
 * Returns, for each of the NULL-ended `after` lines, the number from 1 of the `before` line that it
 * comes from, or 0 if it is new. White space is ignored. Between unchanged lines, edited ones pair
 * off in order. NULL if the texts differ in thousands of lines. The caller frees it.
 */
uint32_t *diff_origins(char *const *before, char *const *after);
