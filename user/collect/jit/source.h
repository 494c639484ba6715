/* Gathers what JIT runtimes say about their code, for resolve/jit to name it by. */
#pragma once

#include "collect/source.h"

/* Opens before the launch. */
source_opener jit_source_open;
