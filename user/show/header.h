/* Where and how each recording was made, as lines that begin with #. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

void header_print(FILE *out, const struct profile *profile);
