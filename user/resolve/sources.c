#include "resolve/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/magic.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "elf/debug_file.h"
#include "elf/file.h"
#include "system/file.h"
#include "system/rights.h"

enum { MOST_LINKS = 40, MOST_GROUPS = 1024, ACCOUNT_BYTES = 4096 };

static bool is_trusted(uid_t user)
{
	return user == AUTHOR_TRUSTED || user == rights_user();
}

uid_t author_of_file(int fd)
{
	struct stat status;

	return fstat(fd, &status) || status.st_mode & S_IWOTH ? AUTHOR_UNKNOWN : status.st_uid;
}

uid_t author_of_both(uid_t first, uid_t second)
{
	if (is_trusted(first))
		return second;
	return is_trusted(second) || first == second ? first : AUTHOR_UNKNOWN;
}

static bool is_in_group(uid_t user, gid_t group)
{
	struct passwd account, *found = NULL;
	char text[ACCOUNT_BYTES];
	gid_t groups[MOST_GROUPS];
	int count = MOST_GROUPS;

	getpwuid_r(user, &account, text, sizeof(text), &found);
	if (!found || getgrouplist(account.pw_name, account.pw_gid, groups, &count) < 0)
		return false;
	while (count--)
		if (groups[count] == group)
			return true;
	return false;
}

/* Whether a user may read a file, or pass through anything else. */
static bool permits(const struct stat *status, uid_t user)
{
	mode_t for_others = S_ISREG(status->st_mode) ? S_IROTH : S_IXOTH;

	return status->st_uid == user || status->st_mode & for_others ||
	       (status->st_mode & for_others << 3 && is_in_group(user, status->st_gid));
}

/* A path is followed one name at a time, by descriptor, so that no part can be swapped. */
struct walk {
	int at;
	GString *rest;
	unsigned links;
	uid_t author;
	ARRAY(struct stat) passed;
};

/* Takes `fd`. */
static bool arrive(struct walk *walk, int fd)
{
	struct stat status;

	file_close(&walk->at);
	walk->at = fd;
	if (fd < 0 || fstat(fd, &status))
		return false;
	array_push(&walk->passed, status);
	return true;
}

static bool follow_link(struct walk *walk, const char *name, int link, struct stat *status)
{
	char target[PATH_MAX];
	struct statfs system;

	walk->author = author_of_both(walk->author, status->st_uid);
	/* A link in /proc leads straight to what a process has open; only its owner may follow. */
	if (!fstatfs(link, &system) && system.f_type == PROC_SUPER_MAGIC) {
		status->st_mode &= ~(S_IRWXG | S_IRWXO);
		array_push(&walk->passed, *status);
		return arrive(walk, openat(walk->at, name, O_PATH | O_CLOEXEC));
	}

	ssize_t length = readlinkat(link, "", target, sizeof(target));

	errno = ELOOP;
	if (length <= 0 || ++walk->links > MOST_LINKS)
		return false;
	g_string_prepend_len(walk->rest, target, length);
	return *target != '/' || arrive(walk, open("/", O_PATH | O_CLOEXEC));
}

static bool step(struct walk *walk)
{
	size_t start = strspn(walk->rest->str, "/"), length = strcspn(walk->rest->str + start, "/");
	g_autofree char *name = g_strndup(walk->rest->str + start, length);
	AUTO_CLOSE int next =
		openat(walk->at, length ? name : ".", O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	g_string_erase(walk->rest, 0, (gssize)(start + length));
	if (next < 0 || fstat(next, &status))
		return false;
	return S_ISLNK(status.st_mode) ? follow_link(walk, name, next, &status)
				       : arrive(walk, g_steal_fd(&next));
}

static bool is_open_to_author(const struct walk *walk)
{
	for_each(status, &walk->passed) {
		if (!is_trusted(walk->author) && !permits(status, walk->author)) {
			errno = EPERM;
			return false;
		}
	}
	return true;
}

/* As file_open_regular, but it fails with EPERM where such a user could not have done the same. */
static int source_open(const char *path, uid_t author)
{
	/* The way to the current directory counts too. */
	g_autofree char *here = *path == '/' ? NULL : g_get_current_dir();
	g_autoptr(GString) rest = g_string_new(here);
	struct walk walk = { .at = -1, .rest = rest, .author = author };

	g_string_append_printf(rest, "/%s", path);

	bool found = rest->len < PATH_MAX && arrive(&walk, open("/", O_PATH | O_CLOEXEC));

	while (found && rest->len)
		found = step(&walk);

	int fd = found && is_open_to_author(&walk) ? file_reopen_regular(walk.at) : -1;

	file_close(&walk.at);
	array_free(&walk.passed);
	return fd;
}

#define BOM "\xef\xbb\xbf"

enum { LARGEST_SOURCE = 64 << 20 };

struct source_search {
	const char *hash; /* "" if the time must decide */
	uint64_t built;
	uid_t author;
	bool other_version; /* a file was there, but not the one that was profiled */
};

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

	g_autofree char *hash =
		*wanted->hash ? g_compute_checksum_for_bytes(G_CHECKSUM_MD5, text) : NULL;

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

static void copy_to_cache(GBytes *text, const char *hash)
{
	g_autofree char *path = rights_cache_path("sources", hash);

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
	g_autofree char *hash = text ? g_compute_checksum_for_bytes(G_CHECKSUM_MD5, text) : NULL;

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
	g_autofree char *cached =
		is_hex_id(wanted.hash) ? rights_cache_path("sources", wanted.hash) : NULL;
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
