#include "resolve/sources.h"

#include <unistd.h>

#include "base/file.h"
#include "base/rights.h"
#include "binary/debuginfod.h"
#include "binary/elf_file.h"
#include "store/facts.h"

enum { LARGEST_SOURCE = 64 << 20 };

struct source_search {
	const char *hash; /* "" if the time must decide */
	uint64_t built;
	bool other_version; /* a file was there, but not the one that was profiled */
};

static char *hash_of(GBytes *text)
{
	return g_compute_checksum_for_bytes(G_CHECKSUM_MD5, text);
}

static GBytes *read_if_profiled(const char *path, struct source_search *wanted)
{
	AUTO_CLOSE int fd = file_open_regular(path);
	struct file_stamp stamp;

	if (fd < 0 || !file_stamp_read(fd, &stamp) || stamp.size > LARGEST_SOURCE)
		return NULL;
	wanted->other_version = true;
	if (!*wanted->hash && stamp.modified > wanted->built)
		return NULL;

	char *bytes = g_malloc0(stamp.size + 1);
	g_autoptr(GBytes) text = g_bytes_new_take(bytes, stamp.size);

	if (!file_read_at(fd, bytes, stamp.size, 0))
		return NULL;

	g_autofree char *hash = *wanted->hash ? hash_of(text) : NULL;

	return !hash || !strcmp(hash, wanted->hash) ? g_steal_pointer(&text) : NULL;
}

static GBytes *find_moved(const char *path, const struct search_paths *search,
			  struct source_search *wanted)
{
	g_autoptr(GPtrArray) candidates = candidates_new();
	GBytes *text = NULL;

	if (search)
		candidates_add_moved(candidates, path, search->sources, search->mappings);
	for (unsigned i = 0; !text && i < candidates->len; i++) {
		g_autofree char *name = g_path_get_basename(candidates->pdata[i]);

		if (*wanted->hash || g_str_has_suffix(path, name))
			text = read_if_profiled(candidates->pdata[i], wanted);
	}
	return text;
}

static GBytes *find_source(const char *path, const struct search_paths *search,
			   struct source_search *wanted)
{
	/* A relative path was relative to the build, so without a hash, a file here proves nothing.
	 */
	GBytes *text = *path == '/' || *wanted->hash ? read_if_profiled(path, wanted) : NULL;

	return text ?: find_moved(path, search, wanted);
}

static char *cache_path(const char *hash)
{
	g_autofree char *directory = rights_cache_directory("sources");

	return g_build_filename(directory, hash, NULL);
}

static void copy_to_cache(GBytes *text, const char *hash)
{
	g_autofree char *path = cache_path(hash);

	/* No fsync: a damaged copy fails its hash, and is written again. */
	struct source_search copy = { hash };
	g_autoptr(GBytes) cached = read_if_profiled(path, &copy);

	if (cached)
		return;
	unlink(path);
	g_file_set_contents_full(path, g_bytes_get_data(text, NULL), (gssize)g_bytes_get_size(text),
				 G_FILE_SET_CONTENTS_NONE, 0600, NULL);
}

static void settle(struct recording *recording, struct source_file *file, uint64_t built,
		   const struct search_paths *search, bool copy)
{
	struct source_search wanted = { recording_text(recording, file->hash), built };
	g_autoptr(GBytes) text =
		find_source(recording_text(recording, file->path), search, &wanted);
	g_autofree char *hash = text ? hash_of(text) : NULL;

	if (!text)
		return;
	file->hash = recording_string(recording, hash);
	if (copy)
		copy_to_cache(text, hash);
}

static int by_path_with_hashes_first(const void *left, const void *right)
{
	const struct source_file *a = left, *b = right;

	return COMPARE(a->path, b->path) ?: COMPARE(b->hash, a->hash);
}

void sources_settle(struct recording *recording, uint64_t built, const struct search_paths *search,
		    bool copy)
{
	__auto_type files = &recording->names.source_files;
	uint32_t kept = 1;

	array_sort(files, by_path_with_hashes_first);
	for_each(file, files)
		if (file->path != files->items[kept - 1].path)
			files->items[kept++] = *file;
	files->count = kept;
	for (uint32_t i = 1; i < kept; i++)
		settle(recording, &files->items[i], built, search, copy);
}

const char *source_hash(const struct recording *recording, uint32_t module, uint32_t path)
{
	for_each(file, &recording->names.source_files)
		if (file->path == path && file->module == module && file->hash)
			return recording_text(recording, file->hash);
	return "";
}

/* A server keeps sources by build id, so the time of its copy does not matter. */
static GBytes *download(const char *build_id, const char *path, const char *hash)
{
	g_autofree char *copy = debuginfod_fetch(DEBUGINFOD_SOURCE, build_id, path);

	return copy ? read_if_profiled(copy, &(struct source_search){ hash, UINT64_MAX }) : NULL;
}

GBytes *source_fetch(const struct recording *recording, uint32_t module, uint32_t path_string,
		     const struct search_paths *search, GError **error)
{
	const char *path = recording_text(recording, path_string);
	const struct module *owner = &recording->modules.items[module];
	/* JIT code has no file, and was built while it ran. */
	uint64_t built =
		owner->kind == MODULE_JIT ? fact_number(recording, "wall_clock") : owner->modified;
	struct source_search wanted = { source_hash(recording, module, path_string), built };
	g_autofree char *cached = is_hex_id(wanted.hash) ? cache_path(wanted.hash) : NULL;
	GBytes *text = cached ? read_if_profiled(cached, &wanted) : NULL;

	/* Without a hash, a recording from elsewhere must not choose which of our files is shown.
	 */
	if (!text)
		text = *wanted.hash ? find_source(path, search, &wanted)
				    : find_moved(path, search, &wanted);
	if (!text)
		text = download(recording_text(recording, owner->build_id), path, wanted.hash);
	if (text)
		return text;
	if (wanted.other_version || (*path == '/' && !access(path, R_OK)))
		(void)fail(
			error,
			"%s has changed since the program was built. Give the version that was built with --search-sources, or rebuild and record again.",
			path);
	else
		(void)fail(error, "%s cannot be read. Say where it is with --search-sources.",
			   path);
	return NULL;
}
