#include "system/safe_open.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "system/file.h"

/* How long a runtime that is stopped or hung may hold us up, for each exchange. */
enum { PATIENCE_SECONDS = 3 };

int guarded_find(int root, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };

	return syscall(SYS_openat2, root, path, &how, sizeof(how));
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
	ssize_t got = bytes ? TEMP_FAILURE_RETRY(pread(fd, bytes, size, 0)) : 0;

	return got > 0 ? g_bytes_new_take(g_steal_pointer(&bytes), got) : NULL;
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
