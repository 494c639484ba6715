#include "elf/compression.h"

#include <libdeflate.h>
#include <lzma.h>
#include <sys/mman.h>
#include <zstd.h>

#include "system/file_map.h"

enum { MOST_UNPACKED = 1 << 30 };

/* libdeflate is about three times as fast as zlib, and inflating is most of the cost of DWARF. */
bool section_unpack(unsigned method, const void *packed, size_t packed_size, void *bytes,
		    size_t size)
{
	if (method == SECTION_ZSTD)
		return ZSTD_decompress(bytes, size, packed, packed_size) == size;
	if (method != ELFCOMPRESS_ZLIB)
		return false;

	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
	bool whole = inflater &&
		     !libdeflate_zlib_decompress(inflater, packed, packed_size, bytes, size, NULL);

	libdeflate_free_decompressor(inflater);
	return whole;
}

/* Each format has a signature, so at most one of them gets anywhere. Returns 0 if none does. */
static size_t unpack_any(const void *packed, size_t packed_size, void *bytes, size_t room)
{
	uint64_t memory_limit = MOST_UNPACKED;
	size_t taken = 0, size = 0;

	if (lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed, &taken, packed_size, bytes,
				      &size, room) == LZMA_OK)
		return size;
	size = ZSTD_decompress(bytes, room, packed, packed_size);
	if (!ZSTD_isError(size))
		return size;

	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();

	if (!inflater ||
	    libdeflate_gzip_decompress(inflater, packed, packed_size, bytes, room, &size))
		size = 0;
	libdeflate_free_decompressor(inflater);
	return size;
}

struct elf_file *elf_file_unpack(const void *packed, size_t size, const char *name)
{
	void *room = file_map_reserve(MOST_UNPACKED);

	if (!room)
		return NULL;

	size_t unpacked = packed ? unpack_any(packed, size, room, MOST_UNPACKED) : 0;
	struct elf_file *file = unpacked ? elf_file_from_memory(room, unpacked, name, NULL) : NULL;

	munmap(room, MOST_UNPACKED);
	return file;
}
