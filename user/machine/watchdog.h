/* Shim. */
#include "machine/settings.h"
