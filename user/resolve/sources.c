#include "resolve/sources.h"

#include <unistd.h>

#include "elf/debuginfod.h"
#include "elf/file.h"
#include "resolve/source_rights.h"
#include "system/file.h"
#include "system/rights.h"

#define BOM "\xef\xbb\xbf"

enum { LARGEST_SOURCE = 64 << 20 };

struct source_search {
	const char *hash; /* "" if the time must decide */
	uint64_t built;
	uid_t author;
	bool other_version; /* a file was there, but not the one that was profiled */
};

static char *hash_of(GBytes *text)
{
	return g_compute_checksum_for_bytes(G_CHECKSUM_MD5, text);
}

/* Closes the descriptor. */
static GBytes *read_if_profiled(int taken, struct source_search *wanted)
{
	AUTO_CLOSE int fd = taken;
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
		/* The user vouches for the places that they name, but not for a way out of them. */
		bool climbs = strstr(path, "../") && strstr(candidates->pdata[i], "../");
		uid_t author = climbs ? wanted->author : AUTHOR_TRUSTED;

		if (*wanted->hash || g_str_has_suffix(path, name))
			text = read_if_profiled(source_open(candidates->pdata[i], author), wanted);
	}
	return text;
}

static GBytes *find_source(const char *path, const struct search_paths *search,
			   struct source_search *wanted)
{
	/* A relative path was relative to the build, so a file here needs a hash as proof. */
	GBytes *text = *path == '/' || *wanted->hash
			       ? read_if_profiled(source_open(path, wanted->author), wanted)
			       : NULL;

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
	struct source_search copy = { .hash = hash };
	g_autoptr(GBytes) cached = read_if_profiled(file_open_regular(path), &copy);

	if (cached)
		return;
	unlink(path);
	g_file_set_contents_full(path, g_bytes_get_data(text, NULL), (gssize)g_bytes_get_size(text),
				 G_FILE_SET_CONTENTS_NONE, 0600, NULL);
}

static void settle(struct pool *strings, struct source_file *file, uint64_t built, uid_t author,
		   const struct search_paths *search, bool copy)
{
	struct source_search wanted = { .hash = pool_text(strings, file->hash),
					.built = built,
					.author = author };
	g_autoptr(GBytes) text = find_source(pool_text(strings, file->path), search, &wanted);
	g_autofree char *hash = text ? hash_of(text) : NULL;

	if (!text)
		return;
	file->hash = pool_intern(strings, hash);
	if (copy)
		copy_to_cache(text, hash);
}

static int by_path_with_hashes_first(const void *left, const void *right)
{
	const struct source_file *a = left, *b = right;

	return COMPARE(a->path, b->path) ?: COMPARE(b->hash, a->hash);
}

void sources_settle(struct names *names, struct pool *strings, uint64_t built, uid_t author,
		    const struct search_paths *search, bool copy)
{
	__auto_type files = &names->source_files;
	uint32_t kept = 1;

	array_sort(files, by_path_with_hashes_first);
	for_each(file, files)
		if (file->path != files->items[kept - 1].path)
			files->items[kept++] = *file;
	files->count = kept;
	for (uint32_t i = 1; i < kept; i++)
		settle(strings, &files->items[i], built, author, search, copy);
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

	return copy ? read_if_profiled(file_open_regular(copy),
				       &(struct source_search){ .hash = hash, .built = UINT64_MAX })
		    : NULL;
}

static bool may_download(const struct recording *recording, const struct module *module,
			 const struct search_paths *search)
{
	const char *build_id = recording_text(recording, module->build_id);

	return debuginfod_may_ask(search, recording_text(recording, module->path)) ||
	       (*build_id && strstr(recording->info.debuginfod, build_id));
}

void sources_allow_download(struct recording *recording, const struct module *module)
{
	if (may_download(recording, module, NULL))
		return;

	g_autofree char *all = g_strconcat(recording->info.debuginfod, " ",
					   recording_text(recording, module->build_id), NULL);

	recording->info.debuginfod = run_info_text(&recording->info, g_strchug(all));
}

static void explain_absence(const char *path, const struct source_search *wanted, GError **error)
{
	AUTO_CLOSE int fd = *path == '/' ? file_open_regular(path) : -1;
	struct file_stamp stamp = { 0 };
	bool is_there = file_stamp_read(fd, &stamp);

	if (stamp.size > LARGEST_SOURCE)
		(void)fail(error, "%s is over 64 MB, and is not read.", path);
	else if (wanted->other_version ||
		 (is_there && (*wanted->hash || stamp.modified > wanted->built)))
		(void)fail(
			error,
			"%s has changed since the program was built. Give the version that was built with --search-sources, or rebuild and record again.",
			path);
	else if (is_there)
		(void)fail(
			error,
			"%s was absent when the program was named, or closed to the user who chose that path. If it is the source, give its directory to --search-sources.",
			path);
	else
		(void)fail(error, "%s cannot be read. Say where it is with --search-sources.",
			   path);
}

static GBytes *source_fetch(const struct recording *recording, uint32_t module,
			    uint32_t path_string, const struct search_paths *search, GError **error)
{
	const char *path = recording_text(recording, path_string);
	const struct module *owner = &recording->modules.items[module];
	/* JIT code has no file, and was built while it ran. */
	uint64_t built = owner->kind == MODULE_JIT ? recording->info.wall_clock : owner->modified;
	const char *hash = source_hash(recording, module, path_string);
	/* Whoever gave the hash had the text. */
	struct source_search wanted = { .hash = hash,
					.built = built,
					.author = *hash ? AUTHOR_TRUSTED : AUTHOR_UNKNOWN };
	g_autofree char *cached = is_hex_id(wanted.hash) ? cache_path(wanted.hash) : NULL;
	GBytes *text = cached ? read_if_profiled(file_open_regular(cached), &wanted) : NULL;

	/* Without a hash, a foreign recording must not choose which of our files is shown. */
	if (!text)
		text = *wanted.hash ? find_source(path, search, &wanted)
				    : find_moved(path, search, &wanted);
	if (!text && may_download(recording, owner, search))
		text = download(recording_text(recording, owner->build_id), path, wanted.hash);
	if (!text)
		explain_absence(path, &wanted, error);
	return text;
}

GStrv source_lines(const struct recording *recording, uint32_t module, uint32_t path,
		   const struct search_paths *search, GError **error)
{
	g_autoptr(GBytes) bytes = source_fetch(recording, module, path, search, error);

	if (!bytes)
		return NULL;

	g_autofree char *text =
		g_utf8_make_valid(g_bytes_get_data(bytes, NULL), (gssize)g_bytes_get_size(bytes));
	GPtrArray *lines = g_ptr_array_new();

	/* Compilers end a line at any of CR, LF and CRLF, and skip a byte order mark. */
	for (const char *at = text + (g_str_has_prefix(text, BOM) ? strlen(BOM) : 0); *at;) {
		size_t length = strcspn(at, "\r\n");

		g_ptr_array_add(lines, g_strchomp(g_strndup(at, length)));
		at += length;
		at += *at == '\r';
		at += *at == '\n';
	}
	g_ptr_array_add(lines, NULL);
	return (GStrv)g_ptr_array_free(lines, FALSE);
}
