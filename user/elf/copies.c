#include "elf/copies.h"

#include <stdlib.h>
#include <string.h>

GPtrArray *copies_by_id(const struct search_paths *search, const char *path, const char *build_id,
			bool is_vdso)
{
	/* perf keeps a copy of each binary that it has recorded. */
	g_autofree char *perf_cache = g_build_filename(g_get_home_dir(), ".debug", NULL);
	GPtrArray *copies = candidates_new();

	candidates_add_moved(copies, path, search->binaries, search->mappings);
	for (char **directory = search->binaries; directory && *directory; directory++)
		candidates_add_by_id(copies, *directory, build_id, "");
	candidates_add_by_id(copies, "/usr/lib", build_id, "");
	candidates_add_by_id(copies, getenv("PERF_BUILDID_DIR") ?: perf_cache, build_id,
			     is_vdso ? "/vdso" : "/elf");
	return copies;
}

GPtrArray *copies_by_name(const struct search_paths *search, const char *path)
{
	GPtrArray *copies = candidates_new();

	candidates_add_moved(copies, path, NULL, search->mappings);

	unsigned mapped = copies->len;

	candidates_add_moved(copies, path, search->binaries, NULL);
	for (unsigned i = copies->len; i-- > mapped;)
		if (strcmp(basename(copies->pdata[i]), basename(path)) != 0)
			g_ptr_array_remove_index(copies, i);
	return copies;
}

/* A debug file has the build id and the headers of its binary, but neither code nor its offsets. */
static bool has_code(struct elf_file *file)
{
	GElf_Shdr header;

	for_each_section(section, &header, file)
		if (header.sh_flags & SHF_EXECINSTR && header.sh_type == SHT_NOBITS)
			return false;
	return file->segments.count;
}

/* A perf.data has room for 20 bytes: a longer id is cut, and a shorter one may be padded. */
static bool is_same_id(const char *own, const char *recorded)
{
	enum { PERF_ID_LENGTH = 40 };
	size_t length = strlen(own);

	if (strlen(recorded) != PERF_ID_LENGTH || !length)
		return !strcmp(own, recorded);
	return !strncmp(own, recorded, MIN(length, PERF_ID_LENGTH)) &&
	       (length >= PERF_ID_LENGTH || !recorded[length + strspn(recorded + length, "0")]);
}

bool copy_is_of_build(struct elf_file *file, const char *build_id)
{
	return is_same_id(file->build_id, build_id) && has_code(file);
}
