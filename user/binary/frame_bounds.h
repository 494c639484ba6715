/* Where functions begin and end according to .eh_frame, which stripping leaves in place. */
#pragma once

#include "binary/elf_file.h"
#include "binary/ranges.h"

/* Fills and sorts `bounds`. */
void frame_bounds_read(struct elf_file *file, struct ranges *bounds);
