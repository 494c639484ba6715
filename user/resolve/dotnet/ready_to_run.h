/* The native code that is compiled ahead of time into a .NET assembly, such as the framework's. */
#pragma once

#include "resolve/dotnet/pdb.h"
#include "resolve/image.h"

/*
 * NULL if the bytes are not such an assembly. Addresses are relative to the image's base. Of
 * `request`, the parts that the assembly itself holds are filled in here.
 */
struct image *ready_to_run_open(GBytes *file, struct pdb_request request);
