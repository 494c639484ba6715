/* Shim. */
#include "collect/driver/driver.h"
