#include "reduce/jitdumps.h"

#include <fcntl.h>

#include "elf/copies.h"
#include "reduce/tasks.h"
#include "store/facts.h"
#include "system/file.h"
#include "system/rights.h"
#include "system/safe_open.h"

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

int jit_open_recorded(const struct recording *recording, const char *path)
{
	g_autoptr(GPtrArray) copies =
		recording->search ? copies_by_name(recording->search, path) : candidates_new();
	const char *host = fact_text(recording, "host");
	int fd = -1;

	for (unsigned i = 0; fd < 0 && i < copies->len; i++)
		fd = file_open_regular(copies->pdata[i]);
	if (fd < 0 && (!*host || !strcmp(host, g_get_host_name())))
		fd = guarded_open(AT_FDCWD, path, rights_user());
	return fd;
}

void jit_observe_recorded(void *context, const struct record *record, struct program *program)
{
	const struct recording *recording = context;
	uint32_t pid;

	if (record->type != RECORD_MAP || !record->name || !is_jitdump_path(record->name, &pid) ||
	    pid != record->pid)
		return;

	AUTO_CLOSE int fd = jit_open_recorded(recording, record->name);

	if (fd >= 0)
		program->jit_frames = jit_frames_open(fd, !fact_number(recording, "other_clock"),
						      program->jit_frames);
}
