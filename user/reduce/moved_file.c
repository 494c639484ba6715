#include "reduce/moved_file.h"

#include <sys/stat.h>

#include "elf/copies.h"
#include "elf/file.h"
#include "store/writer.h"
#include "system/file.h"

enum { PAGE = 4096 };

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
