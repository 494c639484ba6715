/* ReadyToRun's map from a method's native offsets to its IL offsets. */
#pragma once

#include "resolve/dotnet/pdb_lines.h"

/* `section` is the debug section of an image of that major `version`; `stretch` the method's first.
 */
void ready_to_run_map(struct cursor section, unsigned version, uint32_t stretch, il_map *map);
