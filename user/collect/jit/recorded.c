#include "collect/jit/recorded.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/rights.h"
#include "collect/jit/guarded.h"
#include "reduce/tasks.h"
#include "store/facts.h"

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

bool jit_files_are_local(const struct recording *recording)
{
	const char *host = fact_text(recording, "host");

	return !*host || !strcmp(host, g_get_host_name());
}

void jit_observe_recorded(void *context, const struct record *record, struct program *program)
{
	const struct recording *recording = context;
	uint32_t pid;

	if (record->type != RECORD_MAP || !record->name || !is_jitdump_path(record->name, &pid) ||
	    pid != record->pid || !jit_files_are_local(recording))
		return;

	AUTO_CLOSE int fd = guarded_open(AT_FDCWD, record->name, rights_user());

	if (fd >= 0)
		program->jit_frames = jit_frames_open(fd, !fact_number(recording, "other_clock"),
						      program->jit_frames);
}
