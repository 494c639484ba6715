#include "elf/section_cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/sort.h"
#include "system/file.h"
#include "system/file_map.h"
#include "system/rights.h"

enum {
	SMALLEST = 128 << 10,
	LARGEST = 64 << 20,
	MOST_IN_ALL = 256 << 20,
	LEAST_FREE = 1 << 30, /* the recording that is being named may need the same disk */
};

/* A file is the section, zeros to the end of its page, and a checksum, which is written last. */
static off_t checksum_offset(const struct section_key *key)
{
	return (off_t)(key->size / FILE_MAP_PAGE + 1) * FILE_MAP_PAGE;
}

static char *path_of(const char *name)
{
	g_autofree char *directory = rights_cache_directory("sections");

	return g_build_filename(directory, name, NULL);
}

struct section_key section_cache_key(const void *packed, size_t packed_size, size_t size)
{
	struct section_key key = { .size = size };

	if (size >= SMALLEST && size <= LARGEST) {
		XXH128_hash_t hash = XXH3_128bits_withSeed(packed, packed_size, size);

		snprintf(key.name, sizeof(key.name), "%016" PRIx64 "%016" PRIx64, hash.high64,
			 hash.low64);
	}
	return key;
}

static uint64_t checksum_of(const struct section_key *key, const void *bytes)
{
	return XXH3_64bits(bytes, key->size) ^ XXH3_64bits(key->name, sizeof(key->name));
}

bool section_cache_load(const struct section_key *key, void *memory)
{
	g_autofree char *path = *key->name ? path_of(key->name) : NULL;
	AUTO_CLOSE int fd = path ? file_open_regular(path) : -1;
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

void section_cache_store(const struct section_key *key, const void *bytes)
{
	g_autofree char *directory = *key->name ? path_of(NULL) : NULL;
	uint64_t checksum, size = checksum_offset(key) + sizeof(checksum);

	if (!directory || !may_write(directory, size))
		return;

	g_autofree char *path = path_of(key->name);

	/* Never in place, since another process may have the old file mapped. */
	unlink(path);
	make_room(directory, size);
	checksum = checksum_of(key, bytes);

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd >= 0 && (!file_write(fd, bytes, key->size) ||
			pwrite(fd, &checksum, sizeof(checksum), checksum_offset(key)) < 0))
		unlink(path);
}
