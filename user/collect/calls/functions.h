/* Finds the functions that --count-calls names. */
#pragma once

#include "collect/calls/uprobes.h"
#include "collect/source.h"

/*
 * Sets a probe on each function that a pattern of the plan names, and says how many. NAME is
 * looked for in the program, then in its libraries; NAME@FILE in a file, or a library of that name.
 */
bool counted_functions_probe(const struct collection *collection, struct uprobes *probes,
			     uint32_t *count, GError **error);
