/* Shim. */
#include "store/run_info.h"
