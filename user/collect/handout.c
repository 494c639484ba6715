#include "collect/handout.h"

#include <fcntl.h>
#include <linux/securebits.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "system/file.h"
#include "system/rights.h"

/*
 * The keeper is a new program, not a copy of this one, since the user may look inside it. It holds
 * the file as descriptor 3, says that it is ready, and waits for sepctl's end of a pipe to close.
 * It then stays a little, for an exec that is under way.
 */
static const char keeper_script[] = "echo; read -r end; exec sleep 2";

static void prepare_keeper(void *as_root)
{
	sigset_t none;

	setsid(); /* out of the reach of Ctrl-C */
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	/* With no capabilities, it can be looked into by a command that has dropped some. */
	prctl(PR_SET_SECUREBITS, SECBIT_NOROOT);
	if (!as_root)
		rights_drop(NULL);
}

char *handout_file(int fd, bool as_root, GError **error)
{
	const char *const command[] = { "/bin/sh", "-c", keeper_script, "sepctl-keeper", NULL };
	const char *const environment[] = { "PATH=/usr/bin:/bin", NULL };
	AUTO_CLOSE int ready = -1;
	int lifeline; /* stays open for as long as sepctl runs */
	GPid keeper;
	char byte;

	if (!g_spawn_async_with_pipes_and_fds(
		    "/", command, environment, G_SPAWN_STDERR_TO_DEV_NULL | G_SPAWN_CLOEXEC_PIPES,
		    prepare_keeper, GINT_TO_POINTER(as_root), -1, -1, -1, &fd, &(int){ 3 }, 1,
		    &keeper, &lifeline, &ready, NULL, error))
		return NULL;
	if (TEMP_FAILURE_RETRY(read(ready, &byte, 1)) != 1) {
		close(lifeline);
		(void)fail(error, "cannot start /bin/sh to hold a library for the command");
		return NULL;
	}
	return g_strdup_printf("/proc/%d/fd/3", keeper);
}

char *handout_library(const struct embedded *library, const char *label, bool as_root,
		      GError **error)
{
	AUTO_CLOSE int fd = memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || !file_write(fd, library->bytes, library->size) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)) {
		error_set_from_errno(error, "cannot put %s in memory", label);
		return NULL;
	}
	return handout_file(fd, as_root, error);
}
