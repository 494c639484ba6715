#include "resolve/jit/leftovers.h"

#include "reduce/jitdumps.h"
#include "resolve/source_rights.h"
#include "system/file.h"
#include "system/safe_open.h"

static void add_file(struct recording *recording, struct side_file file, const char *path)
{
	AUTO_CLOSE int fd = jit_open_recorded(recording, path);
	g_autoptr(GBytes) contents = guarded_read(fd, MOST_SIDE_FILE_BYTES);

	file.contents = contents;
	file.author = author_of_file(fd);
	side_files_add(&recording->side_files, &file);
}

/* A later program with the same pid has overwritten or added to the files. */
static bool was_last_with_its_pid(const struct recording *recording, const struct process *process)
{
	for_each(other, &recording->processes)
		if (other->pid == process->pid && other->start > process->start)
			return false;
	return true;
}

static void find_for_module(struct recording *recording, uint32_t row)
{
	const struct process *process =
		&recording->processes.items[recording->modules.items[row].process];
	g_autofree char *map = g_strdup_printf("/tmp/perf-%u.map", process->pid);
	struct side_file file = { row, SIDE_PERF_MAP, .until = UINT64_MAX };
	uint32_t pid;

	if (!was_last_with_its_pid(recording, process))
		return;
	add_file(recording, file, map);
	file.kind = SIDE_JITDUMP;
	for_each(module, &recording->modules)
		if (is_jitdump_path(recording_text(recording, module->path), &pid) &&
		    pid == process->pid)
			add_file(recording, file, recording_text(recording, module->path));
}

void jit_find_leftovers(struct recording *recording)
{
	for (uint32_t row = 1; row < recording->modules.count; row++)
		if (recording->modules.items[row].kind == MODULE_JIT)
			find_for_module(recording, row);
}
