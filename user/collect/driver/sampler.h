/* Sampling through the module. */
#pragma once

#include "collect/source.h"

source_opener driver_sampler_open;
