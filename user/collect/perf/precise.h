/* Shim. */
#include "machine/perf.h"
