/* Where functions begin and end according to .eh_frame, which stripping leaves in place. */
#pragma once

#include "base/ranges.h"
#include "elf/file.h"

/* Fills and sorts `bounds`. */
void frame_bounds_read(struct elf_file *file, struct ranges *bounds);
