/* Shim. */
#include "collect/procfs.h"
