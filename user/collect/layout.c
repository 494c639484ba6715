#include "collect/layout.h"

#include <fcntl.h>
#include <sys/personality.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collect/launch.h"
#include "system/file.h"

enum { PAGE = 4096, LARGEST_REREAD = 256 << 20 };

/*
 * ASLR leaves a file's cached pages where they are in physical memory, and so in the caches.
 * Dropping them moves them; reading them again keeps the disk out of the run.
 */
static void reread(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;
	char block[1 << 16];

	if (fstat(fd, &status) || !S_ISREG(status.st_mode) || status.st_size > LARGEST_REREAD)
		return;
	/* Pages that a linker has just written cannot be dropped. */
	fdatasync(fd);
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	while (read(fd, block, sizeof(block)) > 0)
		continue;
}

void layout_refresh(const struct plan *plan, const char *command)
{
	/* The environment lies above the stack, so its size moves every frame. */
	g_autofree char *padding = g_strnfill(g_random_int_range(0, PAGE), 'x');
	g_auto(GStrv) words = NULL;
	g_autofree char *program = g_shell_parse_argv(command, NULL, &words, NULL)
					   ? launch_find_program(plan, words[0])
					   : NULL;

	g_setenv("SEP_PADDING", padding, TRUE);
	personality(personality(0xffffffff) & ~ADDR_NO_RANDOMIZE);
	if (program)
		reread(program);
}
