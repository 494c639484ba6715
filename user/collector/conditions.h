/*
 * Notes the conditions of a run in the fact "conditions". Times are nanoseconds, and whatever
 * cannot be known is left out:
 *   watched         the time that was not paused, which `cpus` and `collector_time` cover
 *   elapsed         the same, if that is the whole life of a command
 *   command_time    the CPU time of such a command
 *   collector_time  the collector's
 *   migrations      of the command's threads
 *   kilohertz       the clock speed of the busiest CPU, averaged over readings a second apart
 *   cpus            [{cpu, busy, stolen, siblings}], for those that were not idle
 *   settings        {governor, turbo, deep_idle, aslr, numa_balancing, pinning}
 */
#pragma once

#include "collect/source.h"

source_opener conditions_open;
