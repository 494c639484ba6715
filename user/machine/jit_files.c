#include "machine/jit_files.h"

#include <fcntl.h>

#include "elf/search.h"
#include "system/file.h"
#include "system/host.h"
#include "system/rights.h"

bool is_jitdump_path(const char *path, uint32_t *pid)
{
	const char *name = strrchr(path, '/');
	char *end;

	if (!name || !g_str_has_prefix(name, "/jit-") || !g_ascii_isdigit(name[5]))
		return false;
	*pid = strtoul(name + 5, &end, 10);
	/* Some runtimes put a random word after the pid. */
	return (*end == '.' || *end == '-') && g_str_has_suffix(end, ".dump");
}

int jit_file_open(const struct run_info *run, const struct search_paths *search, const char *path)
{
	g_autoptr(GPtrArray) copies =
		run->imported ? copies_by_name(search, path) : candidates_new();
	int fd = -1;

	for (unsigned i = 0; fd < 0 && i < copies->len; i++)
		fd = file_open_regular(copies->pdata[i]);
	if (fd < 0 && (!*run->host || !strcmp(run->host, g_get_host_name())))
		fd = guarded_open(AT_FDCWD, path, rights_user());
	return fd;
}
