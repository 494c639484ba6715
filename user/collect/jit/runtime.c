#include "collect/jit/runtime.h"

#include <fnmatch.h>
#include <unistd.h>

#include "base/clock.h"
#include "system/file.h"
#include "system/rights.h"
#include "system/safe_open.h"

/* The files that a command line asks for by itself. */
static unsigned asked_in(const char *command)
{
	static const struct {
		const char *option;
		unsigned asked;
	} options[] = {
		{ "--perf-prof", ASKED_NODE_DUMP },
		{ "--perf-basic-prof", ASKED_NODE_MAP },
		{ "-Xperf", ASKED_PYTHON_MAP },
		{ "-X perf", ASKED_PYTHON_MAP },
		{ "PYTHONPERFSUPPORT=", ASKED_PYTHON_MAP },
	};
	g_autofree char *plain =
		g_strdelimit(g_strdelimit(g_strdup(command ?: ""), "_", '-'), "\n", ' ');
	unsigned asked = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
		if (strstr(plain, options[i].option))
			asked |= options[i].asked;
	return asked;
}

/* A file that the user asked for too is theirs to keep. */
static unsigned asked_by_us_alone(const struct runtime *runtime,
				  const struct collection *collection, unsigned asked)
{
	if (!runtime->launched)
		return 0;

	g_autofree char *own = host_text(&runtime->host, "cmdline");
	g_autofree char *launched = g_strjoinv("\n", collection->plan->command);
	g_autofree char *node_options = host_variable(&runtime->host, "NODE_OPTIONS");
	const char *our_options = g_environ_getenv(collection->environment, "NODE_OPTIONS");
	bool has_our_options = own && strstr(own, NODE_NAMELESS_LOG);

	asked &= ~(asked_in(launched) | (has_our_options ? 0 : asked_in(own)));
	if (!collection->plan->jit_env)
		asked &= ~asked_in(node_options);
	else if (node_options && our_options && !strstr(node_options, our_options))
		asked &= ~(ASKED_NODE_DUMP | ASKED_NODE_MAP);
	return asked;
}

/* When its program began, on our clock. */
static uint64_t start_time(const struct runtime *runtime)
{
	uint64_t forked = runtime->host.start_ticks * (SECOND / sysconf(_SC_CLK_TCK));
	uint64_t suspended = clock_read(CLOCK_BOOTTIME) - clock_now() + MILLISECOND;

	return runtime->start ?: forked - MIN(forked, suspended);
}

/* V8 opens a log for each thread beside its jitdump. Says whether there was any. */
static bool remove_v8_logs(const struct runtime *runtime)
{
	const struct followed *dump = &runtime->files[SIDE_JITDUMP];

	if (!dump->name || !(runtime->asked & ASKED_NODE_DUMP))
		return false;

	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", dump->directory);
	g_autofree char *pattern = g_strdup_printf("isolate-*-%d-v8.log", runtime->host.own_pid);
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
	bool found = false;

	for (const char *name; directory && (name = g_dir_read_name(directory));) {
		if (fnmatch(pattern, name, 0))
			continue;

		AUTO_CLOSE int log = guarded_open(dump->directory, name, runtime->host.user);

		guarded_remove(dump->directory, name, log);
		found = true;
	}
	return found;
}

static void find_dump(struct runtime *runtime, const struct jit_settings *settings)
{
	struct followed *dump = &runtime->files[SIDE_JITDUMP];

	if (!runtime->dump_path || dump->name)
		return;

	g_autofree char *path = g_path_get_dirname(runtime->dump_path);
	g_autofree char *name = g_path_get_basename(runtime->dump_path);
	AUTO_CLOSE int directory = guarded_find(runtime->host.root, path);

	followed_find(dump, directory, name, runtime->host.user, 0);
	if ((settings->directory && g_str_has_prefix(path, settings->directory)) ||
	    remove_v8_logs(runtime))
		followed_adopt(dump);
}

static void find_map(struct runtime *runtime)
{
	struct followed *map = &runtime->files[SIDE_PERF_MAP];
	g_autofree char *name = g_strdup_printf("perf-%d.map", runtime->host.own_pid);

	if (map->is_ours ||
	    !followed_find(map, runtime->host.tmp, name, runtime->host.user, start_time(runtime)))
		return;

	runtime->is_node = runtime->is_node || followed_mentions(map, " Builtin:") ||
			   followed_mentions(map, " JS:");
	runtime->is_python = !runtime->is_node && followed_mentions(map, " py::");
	if (runtime->is_node && runtime->asked & ASKED_NODE_DUMP)
		followed_adopt(&runtime->files[SIDE_JITDUMP]);
	if ((runtime->is_node && runtime->asked & ASKED_NODE_MAP) ||
	    (runtime->is_python && runtime->asked & ASKED_PYTHON_MAP))
		followed_adopt(map);
}

static void find_trace(struct runtime *runtime, const struct jit_settings *settings)
{
	struct followed *trace = &runtime->files[SIDE_NETTRACE];
	g_autofree char *name = g_strdup_printf("%d.nettrace", runtime->host.own_pid);

	if (runtime->asked & ASKED_DOTNET_TRACE && runtime->attach != jvm_attach &&
	    followed_find(trace, settings->side, name, runtime->host.user, runtime->start))
		followed_adopt(trace);
}

/* V8 writes each line before the code runs, and uses addresses again. */
static void time_map(struct runtime *runtime)
{
	const struct followed *map = &runtime->files[SIDE_PERF_MAP];
	__auto_type lengths = &runtime->map_lengths;

	if (!runtime->is_node || !map->is_ours || runtime->dump_path)
		return;

	uint64_t size = followed_size(map);

	/* Of a stretch with no growth, only the ends matter. */
	if (lengths->count > 1 && array_last(lengths)[-1].size == size)
		lengths->count--;
	runtime->is_compiling = lengths->count && array_last(lengths)->size < size;
	array_push(lengths, (struct map_length){ .time = clock_now(), .size = size });
}

void runtime_look(struct runtime *runtime, const struct collection *collection,
		  const struct jit_settings *settings)
{
	AS_ROOT;

	/* What an attached runtime writes from then on is the attachment's business. */
	if (runtime->is_settled || runtime->attachment)
		return;
	if (!runtime->is_open) {
		runtime->is_open = true;
		host_open(&runtime->host, runtime->pid);
		runtime->is_node = host_runs(&runtime->host, "node");
		runtime->asked = asked_by_us_alone(runtime, collection, settings->asked);
	}
	find_dump(runtime, settings);
	find_map(runtime);
	time_map(runtime);
	find_trace(runtime, settings);
	followed_refresh(&runtime->files[SIDE_JITDUMP]);
	followed_refresh(&runtime->files[SIDE_PERF_MAP]);
}

void runtime_attach(struct runtime *runtime)
{
	const struct followed *map = &runtime->files[SIDE_PERF_MAP];
	bool has_map = map->name || map->refused;
	bool is_described = runtime->attach == dotnet_attach
				    ? !!runtime->files[SIDE_NETTRACE].name
				    : has_map || runtime->files[SIDE_JITDUMP].name;

	if (runtime->attach && !runtime->attachment && !is_described && !runtime->has_exited &&
	    runtime->host.proc >= 0)
		runtime->attachment = attachment_begin(runtime->attach, &runtime->host);
}

void runtime_settle(struct runtime *runtime, uint64_t end)
{
	AS_ROOT;

	if (runtime->is_settled)
		return;
	runtime->is_settled = true;
	if (runtime->files[SIDE_JITDUMP].is_ours && !runtime->attach)
		remove_v8_logs(runtime);
	for (int kind = 0; kind < SIDE_KINDS; kind++) {
		if (runtime->module || runtime->has_forked || kind == SIDE_PERF_MAP)
			runtime->contents[kind] = followed_contents(&runtime->files[kind], end);
		/* Otherwise a file of that name belongs to the program that took over the pid. */
		if (end == UINT64_MAX)
			followed_remove_remade(&runtime->files[kind], runtime->host.user);
		followed_close(&runtime->files[kind]);
	}
	shared_code_settle(&runtime->code, runtime->module);
	if (runtime->attachment)
		attachment_ask_to_end(runtime->attachment);
	else if (runtime->is_open && !runtime->contents[SIDE_NETTRACE].contents)
		host_close(&runtime->host);
}

void runtime_free(struct runtime *runtime)
{
	attachment_end(runtime->attachment, 0, NULL);
	for (int kind = 0; kind < SIDE_KINDS; kind++) {
		followed_close(&runtime->files[kind]);
		g_bytes_unref(runtime->contents[kind].contents);
	}
	if (runtime->is_open)
		host_close(&runtime->host);
	shared_code_free(&runtime->code);
	g_bytes_unref(runtime->earlier_map.contents);
	array_free(&runtime->map_lengths);
	g_free(runtime->dump_path);
	g_free(runtime);
}
