#include "elf/search.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static bool check_places(char *const *places, GError **error)
{
	for (; places && *places; places++)
		if (!g_file_test(*places, G_FILE_TEST_EXISTS))
			return fail_usage(error, "cannot search %s: it does not exist", *places);
	return true;
}

bool search_paths_check(const struct search_paths *search, GError **error)
{
	for (char **mapping = search->mappings; mapping && *mapping; mapping++)
		if (!strchr(*mapping, '='))
			return fail_usage(
				error,
				"--map-path takes OLD=NEW, such as /build/app=$HOME/app; not '%s'",
				*mapping);
	if (search->debuginfod && !*(getenv("DEBUGINFOD_URLS") ?: ""))
		return fail_usage(
			error,
			"--debuginfod needs DEBUGINFOD_URLS to name a server, such as your distribution's; sudo drops it");
	return check_places(search->binaries, error) && check_places(search->sources, error);
}

/* What follows a prefix that ends at a component's end, or NULL. */
static const char *after_prefix(const char *path, const char *prefix)
{
	g_autofree char *plain = path_resolve(NULL, prefix);
	size_t length = strlen(plain);

	if (!length || !strcmp(plain, "/"))
		return g_path_is_absolute(path) == !!length ? path : NULL;
	if (strncmp(path, plain, length) || (path[length] && path[length] != '/'))
		return NULL;
	return path + length;
}

void candidates_add_moved(GPtrArray *candidates, const char *path, char *const *directories,
			  char *const *mappings)
{
	if (strlen(path) >= PATH_MAX)
		return;
	for (; mappings && *mappings; mappings++) {
		g_auto(GStrv) sides = g_strsplit(*mappings, "=", 2);
		const char *rest = sides[0] && sides[1] ? after_prefix(path, sides[0]) : NULL;

		if (rest)
			g_ptr_array_add(candidates, g_build_filename(sides[1], rest, NULL));
	}
	for (; directories && *directories; directories++) {
		if (g_file_test(*directories, G_FILE_TEST_IS_REGULAR)) {
			g_ptr_array_add(candidates, g_strdup(*directories));
			continue;
		}
		for (const char *tail = path; tail && *tail; tail = strchr(tail + 1, '/'))
			g_ptr_array_add(candidates, g_build_filename(*directories, tail, NULL));
	}
}

bool path_is_packaged(const char *path)
{
	static const char *const places[] = { "bin/",	"sbin/",    "lib/",  "lib32/",
					      "lib64/", "libexec/", "games/" };
	const char *rest = path + (g_str_has_prefix(path, "/usr/") ? strlen("/usr/") : 1);

	for (size_t i = 0; *path == '/' && i < G_N_ELEMENTS(places); i++)
		if (g_str_has_prefix(rest, places[i]))
			return true;
	return false;
}

bool is_hex_id(const char *text)
{
	size_t length = strlen(text);

	return length >= 4 && strspn(text, "0123456789abcdef") == length;
}

void candidates_add_by_id(GPtrArray *candidates, const char *directory, const char *build_id,
			  const char *suffix)
{
	if (is_hex_id(build_id))
		g_ptr_array_add(candidates, g_strdup_printf("%s/.build-id/%.2s/%s%s", directory,
							    build_id, build_id + 2, suffix));
}

/* Unlike g_canonicalize_filename, this leaves a relative path relative. */
char *path_resolve(const char *directory, const char *name)
{
	char *path = directory && *directory && *name != '/'
			     ? g_strconcat(directory, "/", name, NULL)
			     : g_strdup(name);
	char *start = path + (*path == '/'), *end = start, *fixed = start;

	for (const char *part = start; *part;) {
		size_t length = strcspn(part, "/");
		const char *next = part + length + !!part[length];
		bool up = length == 2 && !memcmp(part, "..", 2);

		if (up && end > fixed) {
			end = memrchr(fixed, '/', end - fixed) ?: fixed;
		} else if (length && !(length == 1 && *part == '.')) {
			if (end > start)
				*end++ = '/';
			end = (char *)memmove(end, part, length) + length;
			fixed = up ? end : fixed;
		}
		part = next;
	}
	*end = '\0';
	return path;
}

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
