/* The former names, until their last users are converted. */
#pragma once

#include "resolve/image.h"

#define lacks reasons
#define lack_bit reason_bit
#define LACK_PDB REASON_NO_PDB
#define LACK_JIT_LINES REASON_NO_JIT_LINES
#define LACK_JIT_CODE REASON_NO_JIT_CODE
#define extent code_range
#define extent_at range_at
