/* Shim. */
#include "count/counting.h"
