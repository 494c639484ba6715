#include "collect/jit/process.h"

#include <unistd.h>

#include "base/clock.h"
#include "collect/jit/runtime.h"
#include "system/file.h"
#include "system/host.h"
#include "system/rights.h"

/* Whatever else writes a perf map or a jitdump needs nothing from us. */
const struct runtime_collector other_collector = { 0 };

#define COLLECTOR_OF(name, ...) &name##_collector,
const struct runtime_collector *const runtime_collectors[] = { RUNTIMES(COLLECTOR_OF) };

/* When its program began, on our clock. */
static uint64_t start_time(const struct jit_process *process)
{
	uint64_t forked = process->host.start_ticks * (SECOND / sysconf(_SC_CLK_TCK));
	uint64_t suspended = clock_read(CLOCK_BOOTTIME) - clock_now() + MILLISECOND;

	return process->start ?: forked - MIN(forked, suspended);
}

static void find_dump(struct jit_process *process)
{
	const struct jit_settings *settings = process->settings;
	struct followed *dump = &process->files[SIDE_JITDUMP];

	if (!process->dump_path || dump->name)
		return;

	g_autofree char *path = g_path_get_dirname(process->dump_path);
	g_autofree char *name = g_path_get_basename(process->dump_path);
	AUTO_CLOSE int directory = guarded_find(process->host.root, path);

	followed_find(dump, directory, name, process->host.user, 0);
	if (settings->directory && g_str_has_prefix(path, settings->directory))
		followed_adopt(dump);
}

static void find_map(struct jit_process *process)
{
	struct followed *map = &process->files[SIDE_PERF_MAP];
	g_autofree char *name = g_strdup_printf("perf-%d.map", process->host.own_pid);

	if (map->is_ours ||
	    !followed_find(map, process->host.tmp, name, process->host.user, start_time(process)))
		return;
	for_each_runtime(id) {
		for (char *const *mark = runtimes[id].map_marks; *mark; mark++)
			process->hosts[id] = process->hosts[id] || followed_mentions(map, *mark);
		if (process->hosts[id] && process->asked[id] & SIDE_BIT(SIDE_PERF_MAP))
			followed_adopt(map);
	}
}

static void open_process(struct jit_process *process, const struct collection *collection)
{
	process->is_open = true;
	host_open(&process->host, process->pid);
	for_each_runtime(id) {
		const struct runtime_collector *collector = runtime_collectors[id];

		if (runtimes[id].program && host_runs(&process->host, runtimes[id].program))
			process->hosts[id] = true;
		process->asked[id] = process->launched ? process->settings->asked[id] : 0;
		if (process->asked[id] && collector->asked_by_user)
			process->asked[id] &= ~collector->asked_by_user(&process->host, collection);
	}
}

static void let_runtimes_look(struct jit_process *process)
{
	for_each_runtime(id)
		if (runtime_collectors[id]->look && (process->hosts[id] || process->asked[id]))
			runtime_collectors[id]->look(process);
}

void jit_process_look(struct jit_process *process, const struct collection *collection)
{
	AS_ROOT;

	/* What an attached runtime writes from then on is the attachment's business. */
	if (process->is_settled || process->attachment)
		return;
	if (!process->is_open)
		open_process(process, collection);
	find_dump(process);
	find_map(process);
	let_runtimes_look(process);
	followed_refresh(&process->files[SIDE_JITDUMP]);
	followed_refresh(&process->files[SIDE_PERF_MAP]);
}

void jit_process_attach(struct jit_process *process)
{
	if (!process->attacher || process->attachment || process->has_exited ||
	    process->host.proc < 0)
		return;
	for (int kind = 0; kind < SIDE_KINDS; kind++)
		if (process->attacher->described_by & SIDE_BIT(kind) &&
		    (process->files[kind].name ||
		     (kind == SIDE_PERF_MAP && process->files[kind].refused)))
			return;
	process->attachment = attachment_begin(process->attacher->attach, &process->host);
}

void jit_process_settle(struct jit_process *process, uint64_t end)
{
	AS_ROOT;

	if (process->is_settled)
		return;
	process->is_settled = true;
	if (process->is_open && !process->attachment)
		let_runtimes_look(process);
	for (int kind = 0; kind < SIDE_KINDS; kind++) {
		if (process->module || process->has_forked || kind == SIDE_PERF_MAP)
			process->contents[kind] = followed_contents(&process->files[kind], end);
		/* Otherwise a file of that name belongs to the program that took over the pid. */
		if (end == UINT64_MAX)
			followed_remove_remade(&process->files[kind], process->host.user);
		followed_close(&process->files[kind]);
	}
	shared_code_settle(&process->code, process->module);
	if (process->attachment)
		attachment_ask_to_end(process->attachment);
	else if (process->is_open && !process->contents[SIDE_NETTRACE].contents)
		host_close(&process->host);
}

void jit_process_free(struct jit_process *process)
{
	attachment_end(process->attachment, 0, NULL);
	for (int kind = 0; kind < SIDE_KINDS; kind++) {
		followed_close(&process->files[kind]);
		g_bytes_unref(process->contents[kind].contents);
	}
	if (process->is_open)
		host_close(&process->host);
	shared_code_free(&process->code);
	g_bytes_unref(process->earlier_map.contents);
	array_free(&process->map_lengths);
	g_free(process->dump_path);
	g_free(process);
}

/*
 * A program that appends to the map of the one before it must not get that one's names. Returns
 * what is its own of a file, for the caller to free, or NULL.
 */
static GBytes *own_part(const struct jit_process *process, enum side_kind kind,
			struct file_copy copy)
{
	const struct file_copy *earlier = &process->earlier_map;

	if (!copy.contents)
		return NULL;

	size_t size = g_bytes_get_size(copy.contents);
	size_t old = kind == SIDE_PERF_MAP && earlier->contents
			     ? g_bytes_get_size(earlier->contents)
			     : 0;
	bool is_rewritten = size < old || (size == old && copy.modified != earlier->modified);

	if (!old || is_rewritten ||
	    memcmp(g_bytes_get_data(copy.contents, NULL), g_bytes_get_data(earlier->contents, NULL),
		   old))
		return g_bytes_ref(copy.contents);
	return size > old ? g_bytes_new_from_bytes(copy.contents, old, size - old) : NULL;
}

static uint64_t key_of(const struct jit_process *process, uint32_t file)
{
	return (uint64_t)process->serial << 32 | file;
}

static void save_file(struct jit_process *process, enum side_kind kind,
		      const struct side_store *store)
{
	struct followed *file = &process->files[kind];

	if (!process->is_settled && (kind != SIDE_PERF_MAP || !process->earlier_map.contents)) {
		side_store_file(store, key_of(process, kind), file->fd, followed_size(file));
		return;
	}

	struct file_copy copy =
		process->is_settled ? process->contents[kind] : followed_contents(file, UINT64_MAX);
	g_autoptr(GBytes) contents = own_part(process, kind, copy);
	size_t size = 0;
	const void *bytes = contents ? g_bytes_get_data(contents, &size) : NULL;

	side_store_bytes(store, key_of(process, kind), bytes, size);
	if (!process->is_settled)
		g_bytes_unref(copy.contents);
}

/* If room runs out, names matter more than lines and lines more than code. */
static void save_files(struct jit_process *process, uint32_t module, uint64_t until,
		       const struct side_store *store)
{
	static const enum side_kind kinds[] = { SIDE_PERF_MAP, SIDE_NETTRACE, SIDE_JITDUMP };

	if (process->forked_from)
		save_files(process->forked_from, module, process->start, store);
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		if (!process->files[kinds[i]].name && !process->contents[kinds[i]].contents)
			continue;
		side_store_use(
			store, key_of(process, kinds[i]),
			&(struct side_file){ .module = module, .kind = kinds[i], .until = until });
		save_file(process, kinds[i], store);
	}
}

void jit_process_save(struct jit_process *process, const struct side_store *store)
{
	if (!process->module)
		return;
	save_files(process, process->module, UINT64_MAX, store);
	if (process->attachment)
		attachment_save(process->attachment, process->module, key_of(process, SIDE_KINDS),
				store);
}

/* What was added between two looks is a snapshot, taken at the second. */
static void deliver_timed_map(const struct jit_process *process, uint32_t module,
			      side_file_list *list)
{
	GBytes *map = process->contents[SIDE_PERF_MAP].contents;
	size_t size, done = 0;
	const char *text = g_bytes_get_data(map, &size);

	for (uint32_t i = 0; i <= process->map_lengths.count; i++) {
		struct map_length length =
			i < process->map_lengths.count
				? process->map_lengths.items[i]
				: (struct map_length){ .time = UINT64_MAX, .size = size };
		size_t end = CLAMP(length.size, done, size);

		while (end > done && text[end - 1] != '\n')
			end--;

		g_autoptr(GBytes) added = g_bytes_new_from_bytes(map, done, end - done);

		side_files_add(list, &(struct side_file){ .module = module,
							  .kind = SIDE_PERF_MAP,
							  .contents = added,
							  .time = length.time,
							  .author = process->host.user,
							  .until = UINT64_MAX });
		done = end;
	}
}

static void deliver_files(const struct jit_process *process, uint32_t module, uint64_t until,
			  side_file_list *list)
{
	if (process->forked_from)
		deliver_files(process->forked_from, module, process->start, list);
	for (int kind = 0; kind < SIDE_KINDS; kind++) {
		g_autoptr(GBytes) contents = own_part(process, kind, process->contents[kind]);

		if (kind == SIDE_PERF_MAP && contents && process->map_lengths.count)
			deliver_timed_map(process, module, list);
		else
			side_files_add(list, &(struct side_file){ .module = module,
								  .kind = kind,
								  .contents = contents,
								  .until = until,
								  .root = process->host.root,
								  .author = process->host.user });
	}
}

void jit_process_finish(struct jit_process *process, struct recording *recording)
{
	g_assert(process->is_settled);
	if (!process->module)
		return;
	deliver_files(process, process->module, UINT64_MAX, &recording->side_files);

	const char *problem = attachment_end(g_steal_pointer(&process->attachment), process->module,
					     &recording->side_files);

	/* It is newer than the attachment's copy, and the last one counts. */
	if (!problem)
		side_files_add(&recording->side_files,
			       &(struct side_file){ .module = process->module,
						    .kind = SIDE_MEMORY,
						    .contents = process->code.copy,
						    .time = process->code.copied,
						    .until = UINT64_MAX,
						    .root = -1 });
	if (problem)
		note_add(recording, "jit", "Process %u could not be asked about its JIT code: %s.",
			 process->pid, problem);
	for_each_runtime(id)
		if (process->hosts[id] && runtime_collectors[id]->explain)
			runtime_collectors[id]->explain(process, recording);
	if (process->files[SIDE_JITDUMP].refused || process->files[SIDE_PERF_MAP].refused)
		note_add(
			recording, "jit",
			"The perf map or jitdump of process %u was not read: it must be a plain, readable file with one name, and belong to that process's user, or to root if all may read it.",
			process->pid);
}
