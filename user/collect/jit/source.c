#include "collect/jit/source.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/jit/handover.h"
#include "reduce/jitdumps.h"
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

static void look(struct jit_source *jit, struct runtime *runtime)
{
	runtime_look(runtime, jit->collection, &jit->settings);
}

/* A runtime that is older than the recording is left alone until it is sampled. */
static void look_if_due(struct jit_source *jit, struct runtime *runtime)
{
	if (runtime->start || runtime->module)
		look(jit, runtime);
}

static void wake_soon(struct jit_source *jit)
{
	timerfd_settime(jit->timer, 0, &(struct itimerspec){ .it_value.tv_nsec = YOUNG_INTERVAL },
			NULL);
}

static struct runtime *runtime_of(struct jit_source *jit, const struct program *program)
{
	struct runtime *runtime = g_hash_table_lookup(jit->by_pid, KEY(program->pid));

	if (runtime)
		return runtime;
	runtime = g_new(struct runtime, 1);
	*runtime = (struct runtime){ program->pid, ++jit->serial, .start = program->start,
				     .launched = g_hash_table_contains(jit->family,
								       KEY(program->pid)) };
	g_hash_table_insert(jit->by_pid, KEY(program->pid), runtime);
	return runtime;
}

/* .NET and our JVM agent write no unwind tables, so theirs are not worth reading. */
static void share_dump(struct runtime *runtime, struct program *program)
{
	const struct followed *dump = &runtime->files[SIDE_JITDUMP];

	if (!dump->name || runtime->is_unwound || runtime->attach)
		return;
	runtime->is_unwound = true;
	program->jit_frames = jit_frames_open(dump->fd, true, program->jit_frames);
}

/* It may end within a tenth of a second. One that merely runs on the machine must earn it. */
static void follow_dotnet(struct jit_source *jit, struct runtime *runtime,
			  const struct record *shared_code)
{
	if (!runtime->start || (jit->collection->system_wide && !runtime->launched) ||
	    (runtime->launched && jit->settings.asked & ASKED_DOTNET_TRACE))
		return;
	look(jit, runtime);
	runtime_attach(runtime);
	if (shared_code)
		shared_code_add(&runtime->code, &runtime->host, shared_code);
}

static void on_map(struct jit_source *jit, const struct record *record, struct program *program)
{
	const struct mapping *mapping = space_find(&program->space, record->map.start);
	bool is_anonymous = mapping && mapping->jit;
	const char *name = record->name ?: "";
	bool is_jvm = strstr(name, "/libjvm.so");
	bool is_shared_code = strstr(name, DOTNET_SHARED_CODE);
	bool is_dotnet = is_shared_code || strstr(name, "/libcoreclr.so");
	uint32_t own_pid;
	bool is_dump = is_jitdump_path(name, &own_pid);

	if (!record->map.executable || !(is_anonymous || is_jvm || is_dotnet || is_dump))
		return;

	struct runtime *runtime = runtime_of(jit, program);

	if (is_jvm || is_dotnet)
		runtime->attach = is_jvm ? jvm_attach : dotnet_attach;
	if (is_dump && !runtime->dump_path)
		runtime->dump_path = g_strdup(name);
	if (is_dotnet && record->time)
		follow_dotnet(jit, runtime, is_shared_code ? record : NULL);
	if (runtime->is_open && !is_dump)
		return;
	look_if_due(jit, runtime);
	share_dump(runtime, program);
	if (record->time) {
		jit->young_until = clock_now() + YOUTH;
		wake_soon(jit);
	}
}

static void on_sample(struct jit_source *jit, struct program *program)
{
	struct runtime *runtime = runtime_of(jit, program);

	runtime->module = program->jit_module;
	if (++runtime->samples == 1 || runtime->samples == SAMPLES_TO_ATTACH)
		look(jit, runtime);
	if (runtime->samples == SAMPLES_TO_ATTACH)
		runtime_attach(runtime);
	share_dump(runtime, program);
}

/* The pid now stands for another program. Returns the old one's perf map. */
static struct file_copy supersede(struct jit_source *jit, uint32_t pid, uint64_t time)
{
	struct runtime *runtime = g_hash_table_lookup(jit->by_pid, KEY(pid));

	if (!runtime)
		return (struct file_copy){ 0 };
	g_hash_table_steal(jit->by_pid, KEY(pid));
	if (runtime->is_open)
		look(jit, runtime);
	runtime_settle(runtime, time);

	struct file_copy map = runtime->contents[SIDE_PERF_MAP];

	if (map.contents)
		g_bytes_ref(map.contents);
	if (runtime->module || runtime->has_forked)
		g_ptr_array_add(jit->superseded, runtime);
	else
		runtime_free(runtime);
	return map;
}

static void on_fork(struct jit_source *jit, const struct record *record,
		    const struct program *program)
{
	struct runtime *parent = g_hash_table_lookup(jit->by_pid, KEY(record->fork.parent_pid));

	g_bytes_unref(supersede(jit, record->pid, record->time).contents);
	if (g_hash_table_contains(jit->family, KEY(record->fork.parent_pid)))
		g_hash_table_add(jit->family, KEY(record->pid));
	if (!parent)
		return;
	parent->has_forked = true;
	runtime_of(jit, program)->forked_from = parent;
}

static void on_exec(struct jit_source *jit, const struct record *record,
		    const struct program *program)
{
	struct file_copy map = supersede(jit, record->pid, record->time);

	if (record->pid == (uint32_t)jit->collection->child)
		g_hash_table_add(jit->family, KEY(record->pid));
	if (map.contents)
		runtime_of(jit, program)->earlier_map = map;
}

static void on_exit_of_process(struct jit_source *jit, const struct record *record)
{
	struct runtime *runtime = g_hash_table_lookup(jit->by_pid, KEY(record->pid));

	g_hash_table_remove(jit->family, KEY(record->pid));
	if (!runtime)
		return;
	runtime->has_exited = true;
	if (runtime->is_open)
		look(jit, runtime);
	if (!runtime->module)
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
	GHashTableIter runtimes;
	struct runtime *runtime;

	if (now < jit->last_look + (is_young ? YOUNG_INTERVAL : USUAL_INTERVAL))
		return;
	jit->last_look = now;
	g_hash_table_iter_init(&runtimes, jit->by_pid);
	while (g_hash_table_iter_next(&runtimes, NULL, (void **)&runtime)) {
		if (runtime->is_open)
			look(jit, runtime);
		if (runtime->is_compiling && !runtime->has_exited)
			jit->young_until = now + YOUTH;
		/* Its other threads may outlive its first. */
		if (runtime->is_open && runtime->has_exited && !runtime->is_settled &&
		    host_is_gone(&runtime->host))
			runtime_settle(runtime, UINT64_MAX);
	}
	if (now < jit->young_until)
		wake_soon(jit);
}

static void save_runtime(void *pid, void *runtime, void *store)
{
	handover_save(runtime, store);
}

static void jit_save(struct source *source, struct collection *collection)
{
	struct jit_source *jit = (void *)source;
	uint64_t share = collection->plan->max_size / SAVED_PART_OF_SIZE;
	struct side_store store = { collection->recording,
				    MIN(share ?: UINT64_MAX, MOST_SIDE_STORE_BYTES) };

	g_hash_table_foreach(jit->by_pid, save_runtime, &store);
	for (guint i = 0; i < jit->superseded->len; i++)
		handover_save(jit->superseded->pdata[i], &store);
}

static void jit_finish(struct source *source, struct collection *collection)
{
	struct jit_source *jit = (void *)source;
	g_autoptr(GList) runtimes = NULL;
	bool has_python_names = false;

	reducer_flush(collection->reducer, clock_now());
	reducer_observe(collection->reducer, NULL, NULL);
	runtimes = g_hash_table_get_values(jit->by_pid);
	for (GList *link = runtimes; link; link = link->next) {
		struct runtime *runtime = link->data;

		if (runtime->is_open || runtime->has_forked)
			look(jit, runtime);
		runtime_settle(runtime, UINT64_MAX);
		g_ptr_array_add(jit->superseded, runtime);
	}
	g_hash_table_steal_all(jit->by_pid);
	for (guint i = 0; i < jit->superseded->len; i++) {
		struct runtime *runtime = jit->superseded->pdata[i];

		handover_finish(runtime, collection->recording);
		has_python_names |= runtime->is_python;
	}
	jit_settings_account(&jit->settings, collection, has_python_names);
}

static gboolean free_if_rolled_off(void *pid, void *value, void *roll)
{
	struct runtime *runtime = value;

	roll_follow(roll, CHUNK_MODULES, &runtime->module);
	return runtime->is_settled && !runtime->module && !runtime->has_forked;
}

/* What an ended runtime said of its code goes with the last of its samples. */
static void jit_show_rows(struct source *source, const struct roll *roll)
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

struct source *jit_source_open(struct collection *collection, GError **error)
{
	static const struct source_ops ops = { .drain = jit_drain,
					       .save = jit_save,
					       .finish = jit_finish,
					       .close = jit_close,
					       .show_rows = jit_show_rows };

	/* Even with --no-jit, so that naming does not go looking for files by itself. */
	collection->recording->has_side_files = true;
	if (collection->plan->no_jit)
		return NULL;

	struct jit_source *jit = g_new(struct jit_source, 1);

	*jit = (struct jit_source){
		{ &ops },
		collection,
		.by_pid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)runtime_free),
		.superseded = g_ptr_array_new_with_free_func((GDestroyNotify)runtime_free),
		.family = g_hash_table_new(NULL, NULL),
		.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
	};
	jit_settings_apply(&jit->settings, collection);
	collection_watch(collection, jit->timer);
	reducer_observe(collection->reducer, observe, jit);
	return &jit->source;
}
