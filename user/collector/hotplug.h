#pragma once

#include "collect/source.h"

/* Sets the collection's `returned_cpus` and `modules_changed` for the sources drained after it. */
source_opener hotplug_open;
