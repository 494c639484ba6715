/* Compressed sections, and ELF files that are compressed whole. */
#pragma once

#include "elf/file.h"

/* ELFCOMPRESS_ZSTD, which older headers lack. */
enum { SECTION_ZSTD = 2 };

/*
 * Fills exactly `size` bytes. `method` is ELFCOMPRESS_ZLIB or SECTION_ZSTD. With `may_map`, a
 * cached copy may be mapped over them, as by file_map_over.
 */
bool section_unpack(unsigned method, const void *packed, size_t packed_size, void *bytes,
		    size_t size, bool may_map);

/* An ELF file from xz, zstd or gzip data: MiniDebugInfo, or a kernel module. NULL if it is not. */
struct elf_file *elf_file_unpack(const void *packed, size_t size, const char *name);
