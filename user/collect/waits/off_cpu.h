/* Context switches and wake-ups, from perf_event, whichever source samples the CPUs. */
#pragma once

#include "collect/source.h"

source_opener off_cpu_open;
