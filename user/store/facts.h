/* Shim. */
#include "store/writer.h"
