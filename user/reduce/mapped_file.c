#include "reduce/mapped_file.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "elf/file.h"
#include "elf/search.h"
#include "store/writer.h"
#include "system/file.h"
#include "system/rights.h"

enum { PAGE = 4096 };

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
	g_autofree char *build_id = file ? build_id_text(map->build_id, map->build_id_size) : NULL;
	bool is_same = map->build_id_size ? file && !strcmp(file->build_id, build_id)
					  : is_same_inode(&status, map, mapped_at, still_mapped);

	return is_same ? g_steal_fd(&fd) : -1;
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

static uint64_t bytes_mapped(const struct segment *first, uint64_t end)
{
	return ((end + PAGE - 1) & -PAGE) - (first->address & -PAGE);
}

/* A loader maps a segment by itself, or the first one together with room for all the others. */
static bool has_layout(const struct elf_file *file, const struct map_record *map)
{
	for_each(segment, &file->segments) {
		const struct segment *last = array_last(&file->segments);

		if (segment->executable && (segment->offset & -PAGE) == map->offset &&
		    (map->size == bytes_mapped(segment, segment->address + segment->file_size) ||
		     map->size == bytes_mapped(segment, last->address + last->memory_size)))
			return true;
	}
	return false;
}

/* On the host that recorded it, the file at the path has been looked at, and had changed. */
static bool is_successor(const struct recording *recording, int fd, const char *path)
{
	struct stat copy, in_place;

	return !strcmp(recording->info.host, g_get_host_name()) && !fstat(fd, &copy) &&
	       !stat(path, &in_place) && copy.st_dev == in_place.st_dev &&
	       copy.st_ino == in_place.st_ino;
}

static bool is_copy(const struct recording *recording, int fd, const char *path,
		    const struct map_record *map, const char *build_id)
{
	g_autoptr(elf_file_t) file = elf_file_from_fd(fd, path, NULL);

	if (*build_id)
		return file && copy_is_of_build(file, build_id);
	return (file ? has_layout(file, map) : g_str_has_suffix(path, ".dll")) &&
	       !is_successor(recording, fd, path);
}

int moved_file_open(struct recording *recording, const struct search_paths *search,
		    const char *path, const struct map_record *map)
{
	if (!search)
		return -1;

	g_autofree char *build_id = build_id_text(map->build_id, map->build_id_size);
	g_autoptr(GPtrArray) copies = *build_id ? copies_by_id(search, path, build_id, false)
						: copies_by_name(search, path);

	/* The file in place has been refused if perf had to cut its id. */
	if (*build_id)
		g_ptr_array_insert(copies, 0, g_strdup(path));
	for (unsigned i = 0; i < copies->len; i++) {
		AUTO_CLOSE int fd = file_open_regular(copies->pdata[i]);

		if (fd < 0 || !is_copy(recording, fd, path, map, build_id))
			continue;
		if (!*build_id)
			note_add(
				recording, "copies",
				"The perf.data has no build id for some of the copies that you gave, so they were checked only by the size of their code. `perf record --buildid-mmap` stores the ids.");
		return g_steal_fd(&fd);
	}
	return -1;
}
