/* Holds --quiet-machine's settings for as long as a collection samples. */
#pragma once

#include "collect/source.h"

source_opener quiet_open;
