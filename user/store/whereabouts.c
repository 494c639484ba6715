#include "store/whereabouts.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/storage.h"

static bool leads_to(const char *path, int fd)
{
	struct stat named, held;

	return path && !stat(path, &named) && !fstat(fd, &held) && named.st_dev == held.st_dev &&
	       named.st_ino == held.st_ino;
}

bool recording_locate(struct recording *recording)
{
	int fd = recording->storage->file.fd;

	/* A rewrite has no name yet, and will take the path. */
	if (recording->storage->original || leads_to(recording->path, fd))
		return true;

	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autofree char *present = g_file_read_link(link, NULL);

	/* NFS keeps a deleted file under such a name, until it is closed. */
	if (!leads_to(present, fd) || g_str_has_prefix(basename(present), ".nfs"))
		return false;
	g_free(recording->path);
	recording->path = g_steal_pointer(&present);
	return true;
}

bool recording_move(struct recording *recording, int fd, const char *path)
{
	int old = recording->storage->file.fd;
	off_t copied = 0;
	ssize_t sent;

	flock(fd, LOCK_EX | LOCK_NB); /* see writer_rewrite */
	while ((sent = sendfile(fd, old, &copied, 1 << 30)) > 0)
		continue;
	if (sent < 0 || dup3(fd, old, O_CLOEXEC) < 0)
		return false;
	g_free(recording->path);
	recording->path = g_strdup(path);
	return true;
}
