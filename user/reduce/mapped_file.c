#include "reduce/mapped_file.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "elf/file.h"
#include "system/file.h"
#include "system/rights.h"

/*
 * File systems give a deleted file's inode number to the next new one, and cp writes into the old
 * inode, so the number proves little unless the inode has not changed since. Renaming or deleting
 * it changes it too, but then a process that still maps it vouches for it. Devices are not
 * compared: overlayfs and btrfs report different ones to stat and in mappings.
 */
static bool is_same_inode(const struct stat *status, const struct map_record *map,
			  uint64_t mapped_at, bool still_mapped)
{
	uint64_t modified = timespec_ns(status->st_mtim);
	/* A time still to come is from a file server's clock, and says nothing. */
	bool written_since = modified > mapped_at && modified <= clock_read(CLOCK_REALTIME);

	return status->st_ino == map->inode &&
	       (timespec_ns(status->st_ctim) <= mapped_at || (still_mapped && !written_since));
}

static int try_candidate(const char *path, const struct map_record *map, uint64_t mapped_at,
			 bool still_mapped)
{
	struct stat status;
	AUTO_CLOSE int fd = file_open_regular(path);

	if (fd < 0 || fstat(fd, &status))
		return -1;

	g_autoptr(elf_file_t) file = map->build_id_size ? elf_file_from_fd(fd, path, NULL) : NULL;

	if (map->build_id_size
		    ? !file || !elf_file_has_build_id(file, map->build_id, map->build_id_size)
		    : !is_same_inode(&status, map, mapped_at, still_mapped))
		return -1;
	return g_steal_fd(&fd);
}

int mapped_file_open(uint32_t pid, const char *path, const struct map_record *map,
		     uint64_t mapped_at)
{
	if (!pid)
		return try_candidate(path, map, mapped_at, false);

	AS_ROOT;
	g_autofree char *by_range = g_strdup_printf("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid,
						    map->start, map->start + map->size);
	g_autofree char *in_its_root = g_strdup_printf("/proc/%u/root%s", pid, path);
	g_autofree char *program = g_strdup_printf("/proc/%u/exe", pid);
	const struct {
		const char *path;
		bool still_mapped;
	} candidates[] = { { by_range, true }, { in_its_root }, { program, true }, { path } };
	int fd = -1;

	for (size_t i = 0; fd < 0 && i < G_N_ELEMENTS(candidates); i++)
		fd = try_candidate(candidates[i].path, map, mapped_at, candidates[i].still_mapped);
	return fd;
}
