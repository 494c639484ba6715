#pragma once

#include <stdint.h>

/* Calls work(context, i) for every i below count, in order of starting, on all usable CPUs. */
void parallel_for(uint32_t count, void (*work)(void *context, uint32_t i), void *context);
