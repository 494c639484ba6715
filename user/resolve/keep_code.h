/* Keeps what annotation needs of a function: its bytes, its lines, and the names it refers to. */
#pragma once

#include "resolve/naming.h"

/* Does so for each of the bodies whose flag in `wanted` is set, and for their other parts. */
void keep_code(struct naming *naming, const bool *wanted);
