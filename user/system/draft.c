#include "system/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define DESCRIPTORS "/proc/self/fd"

/* The newest temporary name. */
static char *_Atomic doomed;

static void remove_and_die(int number)
{
	const char *name = doomed;

	if (name)
		unlink(name);
	raise(number);
}

/* A signal that is caught or ignored ends nothing, so it is left as it is. */
static void remove_on_signals(char *name)
{
	static const int fatal[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ };
	const struct sigaction removal = { .sa_handler = remove_and_die, .sa_flags = SA_RESETHAND };
	struct sigaction present;

	doomed = name;
	for (size_t i = 0; i < G_N_ELEMENTS(fatal); i++)
		if (!sigaction(fatal[i], NULL, &present) && present.sa_handler == SIG_DFL)
			sigaction(fatal[i], &removal, NULL);
}

static void choose_temporary(struct draft *draft, const char *path)
{
	g_autofree char *directory = g_path_get_dirname(path);
	g_autofree char *unique = g_uuid_string_random();

	draft->temporary = g_strconcat(directory, "/.sep-", unique, NULL);
	remove_on_signals(draft->temporary);
}

int draft_open(struct draft *draft, const char *path)
{
	g_autofree char *directory = g_path_get_dirname(path);
	int flags = O_RDWR | O_CLOEXEC, mode = S_IRUSR | S_IWUSR;
	int fd = access(DESCRIPTORS, F_OK) ? -1 : open(directory, flags | O_TMPFILE, mode);

	*draft = (struct draft){ 0 };
	if (fd >= 0)
		return fd;
	choose_temporary(draft, path);
	return open(draft->temporary, flags | O_CREAT | O_EXCL, mode);
}

static bool link_open_file(int fd, const char *path)
{
	g_autofree char *source = g_strdup_printf(DESCRIPTORS "/%d", fd);

	return !linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

bool draft_publish(struct draft *draft, int fd, const char *path, bool replace)
{
	struct stat taken;

	if (!draft->temporary) {
		if (link_open_file(fd, path))
			return true;
		if (errno != EEXIST || !replace)
			return false;
		/* Only rename replaces a file in one step. */
		choose_temporary(draft, path);
		if (!link_open_file(fd, draft->temporary))
			return false;
	} else if (!replace && !lstat(path, &taken)) {
		errno = EEXIST;
		return false;
	}
	return !rename(draft->temporary, path);
}

void draft_free(struct draft *draft)
{
	int cause = errno;

	if (draft->temporary) {
		unlink(draft->temporary);
		doomed = NULL;
		g_clear_pointer(&draft->temporary, g_free);
	}
	errno = cause;
}
