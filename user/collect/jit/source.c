#include "collect/jit/source.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/jit/runtime.h"
#include "formats/jvm_contract.h"
#include "machine/jit_files.h"
#include "reduce/tasks.h"
#include "system/file.h"

/* Side files appear, and short programs end, soon after a runtime starts; later we wake rarely. */
#define YOUTH SECOND
#define YOUNG_INTERVAL (50 * MILLISECOND)
#define USUAL_INTERVAL (500 * MILLISECOND)

/* A runtime that hardly runs is not worth disturbing. */
enum { SAMPLES_TO_ATTACH = 10 };

/* Under --max-size, side files may take an eighth of the file. */
enum { SAVED_PART_OF_SIZE = 8 };

#define KEY(pid) GUINT_TO_POINTER(pid)

struct jit_source {
	struct source source;
	struct collection *collection;
	struct jit_settings settings;
	GHashTable *by_pid; /* the latest runtime of each pid */
	GPtrArray *superseded; /* earlier ones that are still needed */
	GHashTable *family; /* the living pids that descend from the command */
	uint32_t serial;
	int timer;
	uint64_t young_until, last_look;
};

static void wake_soon(struct jit_source *jit)
{
	timerfd_settime(jit->timer, 0, &(struct itimerspec){ .it_value.tv_nsec = YOUNG_INTERVAL },
			NULL);
}

static struct jit_process *process_of(struct jit_source *jit, const struct program *program)
{
	struct jit_process *process = g_hash_table_lookup(jit->by_pid, KEY(program->pid));

	if (process)
		return process;
	process = g_new(struct jit_process, 1);
	*process = (struct jit_process){ .settings = &jit->settings,
					 .pid = program->pid,
					 .serial = ++jit->serial,
					 .start = program->start,
					 .launched = g_hash_table_contains(jit->family,
									   KEY(program->pid)) };
	g_hash_table_insert(jit->by_pid, KEY(program->pid), process);
	return process;
}

/* .NET and our JVM agent write no unwind tables, so theirs are not worth reading. */
static void share_dump(struct jit_process *process, struct program *program)
{
	const struct followed *dump = &process->files[SIDE_JITDUMP];

	if (!dump->name || process->is_unwound || process->attacher)
		return;
	process->is_unwound = true;
	program->jit_frames = jit_frames_open(dump->fd, true, program->jit_frames);
}

/* The runtime that a mapping of this path shows a process to host, or else RUNTIME_other. */
static enum runtime_id runtime_of_library(const char *path)
{
	for_each_runtime(id)
		for (char *const *part = runtimes[id].libraries; *part; part++)
			if (strstr(path, *part))
				return id;
	return RUNTIME_other;
}

static void on_library(struct jit_source *jit, struct jit_process *process, enum runtime_id id,
		       const struct record *map)
{
	const struct runtime_collector *collector = runtime_collectors[id];

	process->hosts[id] = true;
	if (collector->attach)
		process->attacher = collector;
	/* One that merely runs on the machine must earn it, and one that was asked has no need. */
	if (!collector->attaches_at_start || !map->time || !process->start ||
	    (process->launched ? jit->settings.asked[id] : jit->collection->system_wide))
		return;
	jit_process_look(process, jit->collection);
	jit_process_attach(process);
	if (collector->code_file && strstr(map->name, collector->code_file))
		shared_code_add(&process->code, &process->host, map, collector->code_file);
}

static void on_map(struct jit_source *jit, const struct record *record, struct program *program)
{
	const struct mapping *mapping = space_find(&program->space, record->map.start);
	bool is_anonymous = mapping && mapping->jit;
	const char *name = record->name ?: "";
	enum runtime_id id = runtime_of_library(name);
	uint32_t own_pid;
	bool is_dump = is_jitdump_path(name, &own_pid);

	if (!record->map.executable || !(is_anonymous || id != RUNTIME_other || is_dump))
		return;

	struct jit_process *process = process_of(jit, program);

	if (is_dump && !process->dump_path)
		process->dump_path = g_strdup(name);
	on_library(jit, process, id, record);
	if (process->is_open && !is_dump)
		return;
	/* A process that is older than the recording is left alone until it is sampled. */
	if (process->start || process->module)
		jit_process_look(process, jit->collection);
	share_dump(process, program);
	if (record->time) {
		jit->young_until = clock_now() + YOUTH;
		wake_soon(jit);
	}
}

static void on_sample(struct jit_source *jit, struct program *program)
{
	struct jit_process *process = process_of(jit, program);

	process->module = program->jit_module;
	if (++process->samples == 1 || process->samples == SAMPLES_TO_ATTACH)
		jit_process_look(process, jit->collection);
	if (process->samples == SAMPLES_TO_ATTACH)
		jit_process_attach(process);
	share_dump(process, program);
}

/* The pid now stands for another program. Returns the old one's perf map. */
static struct file_copy supersede(struct jit_source *jit, uint32_t pid, uint64_t time)
{
	struct jit_process *process = g_hash_table_lookup(jit->by_pid, KEY(pid));

	if (!process)
		return (struct file_copy){ 0 };
	g_hash_table_steal(jit->by_pid, KEY(pid));
	if (process->is_open)
		jit_process_look(process, jit->collection);
	jit_process_settle(process, time);

	struct file_copy map = process->contents[SIDE_PERF_MAP];

	if (map.contents)
		g_bytes_ref(map.contents);
	if (process->module || process->has_forked)
		g_ptr_array_add(jit->superseded, process);
	else
		jit_process_free(process);
	return map;
}

static void on_fork(struct jit_source *jit, const struct record *record,
		    const struct program *program)
{
	struct jit_process *parent = g_hash_table_lookup(jit->by_pid, KEY(record->fork.parent_pid));

	g_bytes_unref(supersede(jit, record->pid, record->time).contents);
	if (g_hash_table_contains(jit->family, KEY(record->fork.parent_pid)))
		g_hash_table_add(jit->family, KEY(record->pid));
	if (!parent)
		return;
	parent->has_forked = true;
	process_of(jit, program)->forked_from = parent;
}

static void on_exec(struct jit_source *jit, const struct record *record,
		    const struct program *program)
{
	struct file_copy map = supersede(jit, record->pid, record->time);

	if (record->pid == (uint32_t)jit->collection->child)
		g_hash_table_add(jit->family, KEY(record->pid));
	if (map.contents)
		process_of(jit, program)->earlier_map = map;
}

static void on_exit_of_process(struct jit_source *jit, const struct record *record)
{
	struct jit_process *process = g_hash_table_lookup(jit->by_pid, KEY(record->pid));

	g_hash_table_remove(jit->family, KEY(record->pid));
	if (!process)
		return;
	process->has_exited = true;
	if (process->is_open)
		jit_process_look(process, jit->collection);
	if (!process->module)
		g_bytes_unref(supersede(jit, record->pid, UINT64_MAX).contents);
}

static void observe(void *context, const struct record *record, struct program *program)
{
	struct jit_source *jit = context;

	switch (record->type) {
	case RECORD_MAP:
		on_map(jit, record, program);
		break;
	case RECORD_FORK:
		if (record->pid != record->fork.parent_pid)
			on_fork(jit, record, program);
		break;
	case RECORD_EXEC:
		on_exec(jit, record, program);
		break;
	case RECORD_EXIT:
		if (record->pid == record->tid)
			on_exit_of_process(jit, record);
		break;
	default:
		if (program->jit_module)
			on_sample(jit, program);
	}
}

static void jit_drain(struct source *source, struct collection *collection)
{
	struct jit_source *jit = (void *)source;
	uint64_t now = clock_now();
	bool is_young = now < jit->young_until;
	GHashTableIter processes;
	struct jit_process *process;

	if (now < jit->last_look + (is_young ? YOUNG_INTERVAL : USUAL_INTERVAL))
		return;
	jit->last_look = now;
	g_hash_table_iter_init(&processes, jit->by_pid);
	while (g_hash_table_iter_next(&processes, NULL, (void **)&process)) {
		if (process->is_open)
			jit_process_look(process, jit->collection);
		if (process->is_compiling && !process->has_exited)
			jit->young_until = now + YOUTH;
		/* Its other threads may outlive its first. */
		if (process->is_open && process->has_exited && !process->is_settled &&
		    host_is_gone(&process->host))
			jit_process_settle(process, UINT64_MAX);
	}
	if (now < jit->young_until)
		wake_soon(jit);
}

static void save_process(void *pid, void *process, void *store)
{
	jit_process_save(process, store);
}

static void jit_save(struct source *source, struct collection *collection)
{
	struct jit_source *jit = (void *)source;
	uint64_t share = collection->plan->max_size / SAVED_PART_OF_SIZE;
	struct side_store store = { .recording = collection->recording,
				    .most_bytes = MIN(share ?: UINT64_MAX, MOST_SIDE_STORE_BYTES) };

	g_hash_table_foreach(jit->by_pid, save_process, &store);
	for (guint i = 0; i < jit->superseded->len; i++)
		jit_process_save(jit->superseded->pdata[i], &store);
}

static void jit_finish(struct source *source, struct collection *collection)
{
	struct jit_source *jit = (void *)source;
	g_autoptr(GList) processes = NULL;
	bool was_seen[RUNTIME_COUNT] = { 0 };

	reducer_flush(collection->reducer, clock_now());
	reducer_observe(collection->reducer, NULL, NULL);
	processes = g_hash_table_get_values(jit->by_pid);
	for (GList *link = processes; link; link = link->next) {
		struct jit_process *process = link->data;

		if (process->is_open || process->has_forked)
			jit_process_look(process, jit->collection);
		jit_process_settle(process, UINT64_MAX);
		g_ptr_array_add(jit->superseded, process);
	}
	g_hash_table_steal_all(jit->by_pid);
	for (guint i = 0; i < jit->superseded->len; i++) {
		struct jit_process *process = jit->superseded->pdata[i];

		jit_process_finish(process, collection->recording);
		for_each_runtime(id)
			was_seen[id] |= process->hosts[id];
	}
	for_each_runtime(id)
		if (runtime_collectors[id]->conclude)
			runtime_collectors[id]->conclude(&jit->settings, collection, was_seen[id]);
}

static gboolean free_if_rolled_off(void *pid, void *value, void *roll)
{
	struct jit_process *process = value;

	roll_follow(roll, CHUNK_MODULES, &process->module);
	return process->is_settled && !process->module && !process->has_forked;
}

/* What an ended runtime said of its code goes with the last of its samples. */
static void jit_visit_rows(struct source *source, const struct roll *roll)
{
	struct jit_source *jit = (void *)source;

	if (!roll_is_done(roll))
		return;
	g_hash_table_foreach_remove(jit->by_pid, free_if_rolled_off, (void *)roll);
	for (guint i = jit->superseded->len; i-- > 0;)
		if (free_if_rolled_off(NULL, jit->superseded->pdata[i], (void *)roll))
			g_ptr_array_remove_index(jit->superseded, i);
}

static void jit_close(struct source *source)
{
	struct jit_source *jit = (void *)source;
	/* The news of its exec may have been lost, or be yet to come. */
	bool command_runs = jit->collection->child && getpgid(jit->collection->child) >= 0;

	reducer_observe(jit->collection->reducer, NULL, NULL);
	g_hash_table_unref(jit->by_pid);
	g_ptr_array_unref(jit->superseded);
	jit_settings_withdraw(&jit->settings, command_runs || g_hash_table_size(jit->family));
	g_hash_table_unref(jit->family);
	file_close(&jit->timer);
	g_free(jit);
}

/* Whatever cannot be set up is left out: the command runs all the same. */
static void prepare_command(struct jit_settings *settings, struct collection *collection)
{
	const struct plan *plan = collection->plan;
	struct first_program first;
	bool is_known = first_program_find(&first, collection);

	if ((plan->jit_env || plan->java_agent) && jit_settings_make_directory(settings))
		jit_settings_set(collection, JIT_DIRECTORY_VARIABLE, settings->side_path);
	for_each_runtime(id)
		if (runtime_collectors[id]->prepare)
			runtime_collectors[id]->prepare(settings, collection,
							is_known ? &first : NULL);
	first_program_free(&first);
}

struct source *jit_source_open(struct collection *collection, GError **error)
{
	static const struct source_ops ops = { .drain = jit_drain,
					       .save = jit_save,
					       .finish = jit_finish,
					       .close = jit_close,
					       .visit_rows = jit_visit_rows };

	/* Even with --no-jit, so that naming does not go looking for files by itself. */
	collection->recording->has_side_files = true;
	if (collection->plan->no_jit)
		return NULL;

	struct jit_source *jit = g_new(struct jit_source, 1);

	*jit = (struct jit_source){
		.source.ops = &ops,
		.collection = collection,
		.settings = { .side = -1, .keeper = -1 },
		.by_pid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)jit_process_free),
		.superseded = g_ptr_array_new_with_free_func((GDestroyNotify)jit_process_free),
		.family = g_hash_table_new(NULL, NULL),
		.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
	};
	if (collection->plan->command)
		prepare_command(&jit->settings, collection);
	collection_watch(collection, jit->timer);
	reducer_observe(collection->reducer, observe, jit);
	return &jit->source;
}
