#include "elf/compression.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <lzma.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

#include "base/sort.h"
#include "system/file.h"
#include "system/rights.h"

enum { MOST_UNPACKED = 1 << 30 };

/* libdeflate is about three times as fast as zlib, and inflating is most of the cost of DWARF. */
static bool inflate(unsigned method, const void *packed, size_t packed_size, void *bytes,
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

/*
 * Inflated debug sections, kept in the user's cache under a hash of their compressed bytes. Most
 * recordings sample libc and the same few runtimes. Without it, naming half a second of Python
 * takes 52 ms instead of 34, and a report by line on its perf.data 28% longer.
 */
enum {
	SMALLEST = 128 << 10,
	LARGEST = 64 << 20,
	MOST_IN_ALL = 256 << 20,
	LEAST_FREE = 1 << 30, /* the recording that is being named may need the same disk */
};

struct section_key {
	char name[33];
	size_t size; /* inflated */
};

/* A file is the section, zeros to the end of its page, and a checksum, which is written last. */
static off_t checksum_offset(const struct section_key *key)
{
	return (off_t)(key->size / FILE_MAP_PAGE + 1) * FILE_MAP_PAGE;
}

static uint64_t checksum_of(const struct section_key *key, const void *bytes)
{
	return XXH3_64bits(bytes, key->size) ^ XXH3_64bits(key->name, sizeof(key->name));
}

/* Maps a sound copy over zeroed memory as file_map_over does. Otherwise the memory stays zeroed. */
static bool cache_load(const struct section_key *key, void *memory)
{
	g_autofree char *path = rights_cache_path("sections", key->name);
	AUTO_CLOSE int fd = file_open_regular(path);
	uint64_t checksum;

	if (fd < 0 || !file_read_at(fd, &checksum, sizeof(checksum), checksum_offset(key)))
		return false;
	if (file_map_over(memory, fd, 0, key->size) && checksum == checksum_of(key, memory)) {
		futimens(fd, NULL);
		return true;
	}
	if (mmap(memory, key->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		 -1, 0) != memory)
		g_error("out of memory");
	return false;
}

struct copy {
	uint64_t used, size;
	char *path;
};

static void make_room(const char *directory, uint64_t size)
{
	g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);
	ARRAY(struct copy) copies = { 0 };
	struct stat status;

	for (const char *name; listing && (name = g_dir_read_name(listing));) {
		g_autofree char *path = g_build_filename(directory, name, NULL);

		if (lstat(path, &status))
			continue;
		size += status.st_size;
		array_push(&copies, (struct copy){ status.st_mtime, status.st_size,
						   g_steal_pointer(&path) });
	}
	array_sort_by_first(&copies);
	for_each(copy, &copies) {
		if (size > MOST_IN_ALL && !unlink(copy->path))
			size -= copy->size;
		g_free(copy->path);
	}
	array_free(&copies);
}

static bool may_write(const char *directory, uint64_t size)
{
	struct statvfs disk;
	struct rlimit limit;

	return !statvfs(directory, &disk) && disk.f_bavail * disk.f_frsize >= LEAST_FREE &&
	       !getrlimit(RLIMIT_FSIZE, &limit) && size <= limit.rlim_cur;
}

/* Displaces the least recently used copies. Does nothing where the disk is nearly full. */
static void cache_store(const struct section_key *key, const void *bytes)
{
	g_autofree char *directory = rights_cache_directory("sections");
	uint64_t checksum, size = checksum_offset(key) + sizeof(checksum);

	if (!may_write(directory, size))
		return;

	g_autofree char *path = g_build_filename(directory, key->name, NULL);

	/* Never in place, since another process may have the old file mapped. */
	unlink(path);
	make_room(directory, size);
	checksum = checksum_of(key, bytes);

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd >= 0 && (!file_write(fd, bytes, key->size) ||
			pwrite(fd, &checksum, sizeof(checksum), checksum_offset(key)) < 0))
		unlink(path);
}

bool section_unpack(unsigned method, const void *packed, size_t packed_size, void *bytes,
		    size_t size, bool may_map)
{
	if (!may_map || size < SMALLEST || size > LARGEST)
		return inflate(method, packed, packed_size, bytes, size);

	XXH128_hash_t hash = XXH3_128bits_withSeed(packed, packed_size, size);
	struct section_key key = { .size = size };

	snprintf(key.name, sizeof(key.name), "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
	if (cache_load(&key, bytes))
		return true;
	if (!inflate(method, packed, packed_size, bytes, size))
		return false;
	cache_store(&key, bytes);
	return true;
}
