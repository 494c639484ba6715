#include "machine/fingerprint.h"

#include <libdeflate.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "system/file.h"

/* The collector cannot stop to read a large file whole, so it reads pieces at even steps. */
enum { PIECE = 64 << 10, MOST_PIECES = 64, LARGEST_READ_WHOLE = PIECE * MOST_PIECES };

/* Never 0, which stands for a recording that has none. */
static uint64_t as_digest(uint32_t checksum)
{
	return UINT64_C(1) << 32 | checksum;
}

static uint64_t digest_of_contents(int fd, uint64_t size)
{
	g_autofree uint8_t *piece = g_malloc(PIECE);
	uint64_t step = size > LARGEST_READ_WHOLE ? (size - PIECE) / (MOST_PIECES - 1) : PIECE;
	uint32_t checksum = 0;

	for (uint64_t i = 0, at = 0; i < MOST_PIECES && at < size; i++, at += step) {
		size_t length = MIN(PIECE, size - at);

		if (!file_read_at(fd, piece, length, at))
			break;
		checksum = libdeflate_crc32(checksum, piece, length);
	}
	return as_digest(checksum);
}

/* Only what turns offsets into addresses, which stripping leaves as it is. */
static uint64_t digest_of_layout(const struct elf_file *file)
{
	uint32_t checksum = 0;

	for_each(segment, &file->segments) {
		uint64_t shift = segment->address - segment->offset;

		if (segment->executable)
			checksum = libdeflate_crc32(checksum, &shift, sizeof(shift));
	}
	return as_digest(checksum);
}

void fingerprint_take(struct module *module, int fd, struct elf_file *file)
{
	struct file_stamp stamp;

	if (!file_stamp_read(fd, &stamp))
		return;
	module->size = stamp.size;
	module->modified = stamp.modified;
	module->inode = stamp.inode;
	if (file && *file->build_id) {
		module->digest = digest_of_layout(file);
		return;
	}
	module->digest = digest_of_contents(fd, module->size);
	if (module->size > LARGEST_READ_WHOLE)
		module->changed = stamp.changed;
}

bool fingerprint_has_layout(const struct module *module, const struct elf_file *file)
{
	return !module->digest || module->digest == digest_of_layout(file);
}

/* Renaming or deleting a file changes its inode too, but then it is not at its path. */
static bool was_touched_in_place(const struct module *module, const char *path)
{
	struct stat status;

	return module->changed && !stat(path, &status) && status.st_ino == module->inode &&
	       timespec_ns(status.st_ctim) != module->changed;
}

bool fingerprint_has_contents(const struct module *module, const char *path, int fd)
{
	struct file_stamp stamp;

	if (!file_stamp_read(fd, &stamp) || stamp.size != module->size ||
	    stamp.modified != module->modified)
		return false;
	/* The digest of a large file could miss what was written to it. */
	if (stamp.inode == module->inode && was_touched_in_place(module, path))
		return false;
	return !module->digest || module->digest == digest_of_contents(fd, stamp.size);
}
