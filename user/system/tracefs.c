#include "system/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/error.h"
#include "system/file.h"
#include "system/rights.h"

/* Before Linux 5.2 no mount can be our own. debugfs mounts this one on the way to its files. */
static int open_shared_tracefs(void)
{
	const char *path = access("/sys/kernel/tracing/events", F_OK)
				   ? "/sys/kernel/debug/tracing/."
				   : "/sys/kernel/tracing";
	int root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	errno = errno == EACCES ? EPERM : errno;
	return root;
}

int tracefs_mount(void)
{
	AUTO_CLOSE int context = fsopen("tracefs", FSOPEN_CLOEXEC);

	if (context < 0 && errno == ENOSYS)
		return open_shared_tracefs();
	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -1;
	return fsmount(context, FSMOUNT_CLOEXEC, 0);
}

char *tracefs_text(const char *format, ...)
{
	AS_ROOT;
	g_autofree char *path = FORMATTED(format);
	char *text = file_text("/sys/kernel/tracing/%s", path);

	if (text)
		return text;

	AUTO_CLOSE int root = tracefs_mount();

	return root < 0 ? NULL : file_text("/proc/self/fd/%d/%s", root, path);
}
