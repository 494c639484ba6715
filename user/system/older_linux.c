#include "system/older_linux.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "system/file.h"

enum { LOOK_EVERY_MICROSECONDS = 50000, MOST_LINKS = 40 };

struct watch {
	int proc; /* its directory in /proc, which is never a later process's */
	int ended;
};

static bool status_matches(int proc, const char *pattern)
{
	g_autofree char *status = file_text("/proc/self/fd/%d/status", proc);

	return status && g_regex_match_simple(pattern, status,
					      G_REGEX_MULTILINE | G_REGEX_DOTALL | G_REGEX_RAW, 0);
}

/* A process whose first thread has ended is a zombie too, but with other threads. */
static bool has_ended(int proc)
{
	return (faccessat(proc, "status", F_OK, 0) && (errno == ESRCH || errno == ENOENT)) ||
	       status_matches(proc, "^State:\\s+Z.*^Threads:\\s+1$");
}

static void *await_end(void *data)
{
	g_autofree struct watch *watch = data;

	while (!has_ended(watch->proc))
		g_usleep(LOOK_EVERY_MICROSECONDS);
	eventfd_write(watch->ended, 1);
	close(watch->ended);
	close(watch->proc);
	return NULL;
}

static int watch_by_thread(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d", pid);
	AUTO_CLOSE int proc = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (proc < 0 || !status_matches(proc, "^Tgid:\\s+(\\d+)$.*^Pid:\\s+\\1$")) {
		errno = proc >= 0 ? EINVAL : errno == ENOENT ? ESRCH : errno;
		return -1;
	}

	int ended = eventfd(0, EFD_CLOEXEC);
	struct watch watch = { .proc = fcntl(proc, F_DUPFD_CLOEXEC, 0),
			       .ended = fcntl(ended, F_DUPFD_CLOEXEC, 0) };
	sigset_t all, before;

	if (watch.proc < 0 || watch.ended < 0) {
		file_close(&watch.proc);
		file_close(&watch.ended);
		file_close(&ended);
		return -1;
	}
	/* Signals are the other threads' business. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	g_thread_unref(g_thread_new("sep-watch", await_end, g_memdup2(&watch, sizeof(watch))));
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return ended;
}

int process_watch(pid_t pid)
{
	int fd = syscall(SYS_pidfd_open, pid, 0);

	return fd < 0 && errno == ENOSYS ? watch_by_thread(pid) : fd;
}

/* The kernel follows no link and no "..": links are read as text, and ".." retraces our steps. */
static int walk_in_root(int root, const char *path)
{
	g_autoptr(GString) rest = g_string_new(path);
	ARRAY(int) steps = { 0 };
	int links = 0, failure = *path ? 0 : ENOENT;

	while (rest->len && !failure) {
		size_t length = strcspn(rest->str, "/");
		g_autofree char *name = g_strndup(rest->str, length);
		int here = steps.count ? *array_last(&steps) : root;
		char target[PATH_MAX];
		ssize_t size;

		g_string_erase(rest, 0, (gssize)MAX(length, 1));
		if (!length || !strcmp(name, "."))
			continue;
		if (!strcmp(name, "..")) {
			if (steps.count)
				close(steps.items[--steps.count]);
		} else if ((size = readlinkat(here, name, target, sizeof(target))) > 0) {
			g_string_prepend_len(rest, target, size);
			while (*target == '/' && steps.count)
				close(steps.items[--steps.count]);
			failure = ++links > MOST_LINKS ? ELOOP : 0;
		} else {
			int flags = O_PATH | O_NOFOLLOW | O_CLOEXEC | (rest->len ? O_DIRECTORY : 0);

			array_push(&steps, openat(here, name, flags));
			failure = *array_last(&steps) < 0 ? errno : 0;
		}
	}

	int found = failure	  ? -1
		    : steps.count ? steps.items[--steps.count]
				  : fcntl(root, F_DUPFD_CLOEXEC, 0);

	for_each(step, &steps)
		file_close(step);
	array_free(&steps);
	errno = failure ?: errno;
	return found;
}

int open_in_root(int root, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	int fd = syscall(SYS_openat2, root, path, &how, sizeof(how));

	return fd < 0 && errno == ENOSYS ? walk_in_root(root, path) : fd;
}
