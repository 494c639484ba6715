/* Kernel modules are object files, whose sections get addresses only as they are loaded. */
#pragma once

#include "elf/file.h"

/* Places the code as the kernel does, from address 0. Other kinds of file are left as they are. */
void relocatable_lay_out(struct elf_file *file);

/* Fills in the addresses and offsets in a debug section of a file that was laid out. */
void relocatable_apply(struct elf_file *file, size_t section_number, uint8_t *bytes, size_t size);
