/*
 * The news that gives samples their meaning, for either sampler: mappings, forks, execs and names,
 * kernel modules, and CPUs that come online. It runs through pauses too.
 */
#pragma once

#include "collect/source.h"

/* It sets the collection's `returned_cpus` for the sources that are drained after it. */
source_opener side_band_open;
