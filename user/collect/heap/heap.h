/* Allocations, from the library that is preloaded into the command. Opens before the launch. */
#pragma once

#include "collect/source.h"

source_opener heap_open;
