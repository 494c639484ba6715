/* --count-calls: every call of the chosen functions, by caller. */
#pragma once

#include "collect/source.h"

source_opener call_counter_open;
