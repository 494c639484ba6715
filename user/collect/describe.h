/* Shim. */
#include "collect/source.h"
