#include "system/host.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text.h"
#include "system/file.h"
#include "system/older_linux.h"
#include "system/rights.h"

enum { STAT_FIELDS_BEFORE_START = 20 /* counting from the end of the name */ };

char *host_text(const struct host *host, const char *file)
{
	AS_ROOT;
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/%s", host->proc, file);
	char *text;
	gsize size;

	if (!g_file_get_contents(path, &text, &size, NULL))
		return NULL;
	for (gsize i = 0; i < size; i++)
		text[i] = text[i] ?: '\n';
	return text;
}

char *host_variable(const struct host *host, const char *name)
{
	g_autofree char *environment = host_text(host, "environ");
	g_autofree char *key = g_strconcat(name, "=", NULL);

	return text_line_value(environment, key);
}

/* The last number on a line of /proc/PID/status: the innermost pid, or the file-system user. */
static uint64_t status_number(const char *status, const char *key, int base, uint64_t otherwise)
{
	g_autofree char *values = text_line_value(status, key);
	const char *last = values ? strrchr(values, '\t') : NULL;

	return last ? g_ascii_strtoull(last + 1, NULL, base) : otherwise;
}

static uint64_t read_start_ticks(const struct host *host)
{
	g_autofree char *stat = host_text(host, "stat");
	const char *field = stat ? strrchr(stat, ')') : NULL;

	for (int i = 0; field && i < STAT_FIELDS_BEFORE_START; i++)
		field = strchr(field + 1, ' ');
	return field ? g_ascii_strtoull(field + 1, NULL, 10) : 0;
}

void host_open(struct host *host, pid_t pid)
{
	AS_ROOT;
	g_autofree char *path = g_strdup_printf("/proc/%d", pid);

	*host = (struct host){ .pid = pid, .proc = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) };

	g_autofree char *status = host_text(host, "status");

	host->own_pid = status_number(status, "NSpid:", 10, pid);
	host->user = status_number(status, "Uid:", 10, rights_user());
	host->caught_signals = status_number(status, "SigCgt:", 16, 0);
	host->start_ticks = read_start_ticks(host);
	host->root = openat(host->proc, "root", O_PATH | O_CLOEXEC);
	if (host->root < 0) {
		host->root = open("/", O_PATH | O_CLOEXEC);
		host->own_pid = pid;
	}
	host->tmp = guarded_find(host->root, "/tmp");
}

bool host_is_gone(const struct host *host)
{
	return faccessat(host->proc, "stat", F_OK, 0) != 0;
}

bool host_signal(const struct host *host, int number)
{
	return !syscall(SYS_pidfd_send_signal, host->proc, number, NULL, 0) ||
	       (errno == ENOSYS && !host_is_gone(host) && !kill(host->pid, number));
}

bool host_runs(const struct host *host, const char *prefix)
{
	char path[PATH_MAX] = "";

	return readlinkat(host->proc, "exe", path, sizeof(path) - 1) > 0 &&
	       g_str_has_prefix(basename(path), prefix);
}

void host_close(struct host *host)
{
	file_close(&host->proc);
	file_close(&host->root);
	file_close(&host->tmp);
}

/* How long a runtime that is stopped or hung may hold us up, for each exchange. */
enum { PATIENCE_SECONDS = 3 };

int guarded_find(int root, const char *path)
{
	return open_in_root(root, path);
}

int guarded_open(int directory, const char *name, uid_t owner)
{
	AUTO_CLOSE int handle = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	if (handle < 0 || fstat(handle, &status))
		return -1;
	/* A user can mount one of root's secrets in the place of a side file. */
	if (!S_ISREG(status.st_mode) || status.st_nlink > 1 ||
	    (status.st_uid != owner && (status.st_uid != 0 || !(status.st_mode & S_IROTH)))) {
		errno = EPERM;
		return -1;
	}
	return file_reopen_regular(handle);
}

void guarded_remove(int directory, const char *name, int fd)
{
	struct stat opened, named;

	if (!fstat(fd, &opened) && !fstatat(directory, name, &named, AT_SYMLINK_NOFOLLOW) &&
	    opened.st_ino == named.st_ino && opened.st_dev == named.st_dev)
		unlinkat(directory, name, 0);
}

GBytes *guarded_read(int fd, uint64_t most)
{
	struct stat status;
	size_t size = fd < 0 || fstat(fd, &status) ? 0 : MIN((uint64_t)status.st_size, most);
	g_autofree void *bytes = g_try_malloc(size);

	if (!bytes || !file_read_at(fd, bytes, size, 0))
		return NULL;
	return g_bytes_new_take(g_steal_pointer(&bytes), size);
}

int guarded_connect(int directory, const char *name, const struct host *host)
{
	AUTO_CLOSE int handle = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct sockaddr_un address = { AF_UNIX };
	struct timeval patience = { PATIENCE_SECONDS };
	struct ucred peer;
	struct stat status;

	/* Another user's could keep us waiting. */
	if (handle < 0 || fstat(handle, &status) ||
	    (status.st_uid != host->user && status.st_uid != 0))
		return -1;
	g_snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", handle);

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) ||
	    peer.pid != host->pid)
		file_close(&fd);
	return fd;
}
