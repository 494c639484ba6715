#include "collect/jit/handover.h"

/* A program that appends to the map of the one before it must not get that one's names. */
static void drop_earlier_map(struct file_copy *map, const struct file_copy *earlier)
{
	if (!map->contents || !earlier->contents)
		return;

	size_t size = g_bytes_get_size(map->contents), old = g_bytes_get_size(earlier->contents);
	bool rewritten = size == old && map->modified != earlier->modified;

	if (size < old || rewritten ||
	    memcmp(g_bytes_get_data(map->contents, NULL), g_bytes_get_data(earlier->contents, NULL),
		   old))
		return;

	g_autoptr(GBytes) whole = map->contents;

	map->contents = size > old ? g_bytes_new_from_bytes(whole, old, size - old) : NULL;
}

/* The caller owns the contents, if any. */
static GBytes *own_part(const struct runtime *runtime, enum side_kind kind, struct file_copy copy)
{
	if (copy.contents)
		g_bytes_ref(copy.contents);
	if (kind == SIDE_PERF_MAP)
		drop_earlier_map(&copy, &runtime->earlier_map);
	return copy.contents;
}

static uint64_t key_of(const struct runtime *runtime, uint32_t file)
{
	return (uint64_t)runtime->serial << 32 | file;
}

static void save_copy(const struct runtime *runtime, enum side_kind kind, struct file_copy copy,
		      const struct side_store *store)
{
	g_autoptr(GBytes) contents = own_part(runtime, kind, copy);
	size_t size = 0;
	const void *bytes = contents ? g_bytes_get_data(contents, &size) : NULL;

	side_store_bytes(store, key_of(runtime, kind), bytes, size);
}

static void save_file(struct runtime *runtime, enum side_kind kind, const struct side_store *store)
{
	struct followed *file = &runtime->files[kind];

	if (runtime->is_settled) {
		save_copy(runtime, kind, runtime->contents[kind], store);
	} else if (kind == SIDE_PERF_MAP && runtime->earlier_map.contents) {
		struct file_copy copy = followed_contents(file, UINT64_MAX);

		save_copy(runtime, kind, copy, store);
		g_bytes_unref(copy.contents);
	} else if (file->name) {
		side_store_file(store, key_of(runtime, kind), file->fd, followed_size(file));
	}
}

/* If room runs out, names matter more than lines and lines more than code. */
static void save_files(struct runtime *runtime, uint32_t module, uint64_t until,
		       const struct side_store *store)
{
	static const enum side_kind kinds[] = { SIDE_PERF_MAP, SIDE_NETTRACE, SIDE_JITDUMP };

	if (runtime->forked_from)
		save_files(runtime->forked_from, module, runtime->start, store);
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		if (!runtime->files[kinds[i]].name && !runtime->contents[kinds[i]].contents)
			continue;
		side_store_use(store, key_of(runtime, kinds[i]),
			       &(struct side_file){ module, kinds[i], .until = until });
		save_file(runtime, kinds[i], store);
	}
}

void handover_save(struct runtime *runtime, const struct side_store *store)
{
	if (!runtime->module)
		return;
	save_files(runtime, runtime->module, UINT64_MAX, store);
	if (runtime->attachment)
		attachment_save(runtime->attachment, runtime->module, key_of(runtime, SIDE_KINDS),
				store);
}

/* What was added between two looks is a snapshot, taken at the second. */
static void deliver_timed_map(const struct runtime *runtime, uint32_t module, side_file_list *list)
{
	GBytes *map = runtime->contents[SIDE_PERF_MAP].contents;
	size_t size, done = 0;
	const char *text = g_bytes_get_data(map, &size);

	for (uint32_t i = 0; i <= runtime->map_lengths.count; i++) {
		struct map_length length =
			i < runtime->map_lengths.count
				? runtime->map_lengths.items[i]
				: (struct map_length){ .time = UINT64_MAX, .size = size };
		size_t end = CLAMP(length.size, done, size);

		while (end > done && text[end - 1] != '\n')
			end--;

		g_autoptr(GBytes) added = g_bytes_new_from_bytes(map, done, end - done);

		side_files_add(list, &(struct side_file){ .module = module,
							  .kind = SIDE_PERF_MAP,
							  .contents = added,
							  .time = length.time,
							  .author = runtime->host.user,
							  .until = UINT64_MAX });
		done = end;
	}
}

static void deliver_files(const struct runtime *runtime, uint32_t module, uint64_t until,
			  side_file_list *list)
{
	if (runtime->forked_from)
		deliver_files(runtime->forked_from, module, runtime->start, list);
	for (int kind = 0; kind < SIDE_KINDS; kind++) {
		g_autoptr(GBytes) contents = own_part(runtime, kind, runtime->contents[kind]);

		if (kind == SIDE_PERF_MAP && contents && runtime->map_lengths.count)
			deliver_timed_map(runtime, module, list);
		else
			side_files_add(list,
				       &(struct side_file){ module, kind, contents, .until = until,
							    .root = runtime->host.root,
							    .author = runtime->host.user });
	}
}

static void note_node(const struct runtime *runtime, struct recording *recording)
{
	if (runtime->contents[SIDE_PERF_MAP].contents)
		note_add(
			recording, "jit",
			"Node wrote no jitdump, so JavaScript has no lines or assembly. 'sepctl record --jit-env' asks for one, which Node writes in its working directory; that must be writable.");
	else
		note_add(
			recording, "jit",
			"JavaScript has no names in a Node that was not the command itself, or that has options such as --test. 'sepctl record --jit-env' names it, unless it needs a startup snapshot or a code cache, or cannot write in its working directory.");
}

void handover_finish(struct runtime *runtime, struct recording *recording)
{
	if (!runtime->module)
		return;
	deliver_files(runtime, runtime->module, UINT64_MAX, &recording->side_files);

	const char *problem = attachment_end(g_steal_pointer(&runtime->attachment), runtime->module,
					     &recording->side_files);

	/* It is newer than the attachment's copy, and the last one counts. */
	if (!problem)
		side_files_add(&recording->side_files,
			       &(struct side_file){ .module = runtime->module,
						    .kind = SIDE_MEMORY,
						    .contents = runtime->code.copy,
						    .time = runtime->code.copied,
						    .until = UINT64_MAX,
						    .root = -1 });
	if (problem)
		note_add(recording, "jit", "Process %u could not be asked about its JIT code: %s.",
			 runtime->pid, problem);
	if (runtime->launched && runtime->attach == jvm_attach && !runtime->dump_path)
		note_add(
			recording, "jit",
			"A JVM ran without our agent, so its code has no lines, and its newest no names. --java-agent gives it both, unless it runs in a sandbox or writes a class archive.");
	if (runtime->is_node && !runtime->dump_path)
		note_node(runtime, recording);
	if (runtime->files[SIDE_JITDUMP].refused || runtime->files[SIDE_PERF_MAP].refused)
		note_add(
			recording, "jit",
			"The perf map or jitdump of process %u was not read: it must be a plain, readable file with one name, and belong to that process's user, or to root if all may read it.",
			runtime->pid);
}
