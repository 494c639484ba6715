#include "resolve/source_rights.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/magic.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/array.h"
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

int source_open(const char *path, uid_t author)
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
