#pragma once

#include "collect/source.h"

/* Mappings, forks, execs and names, for either sampler. It runs through pauses too. */
source_opener side_band_open;
