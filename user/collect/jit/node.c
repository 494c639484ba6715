/* Node: asked for a perf map, and for a jitdump where that can be had. */
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/jit/runtime.h"
#include "collect/launch.h"
#include "system/file.h"
#include "system/host.h"
#include "system/rights.h"

extern const struct embedded embedded_node_start;

#define NAMELESS_LOG "--logfile=+"
#define STACKS_OPTION "--interpreted-frames-native-stack"

enum { NODE_BAD_OPTION = 9, FIRST_LINE_BYTES = 256 };

static bool add_to_environment(struct collection *collection, const char *option)
{
	const char *given = g_environ_getenv(collection->environment, "NODE_OPTIONS") ?: "";
	g_autofree char *dashed = g_strdelimit(g_strdup(given), "_", '-');
	g_autofree char *options = g_strconcat(given, *given ? " " : "", option, NULL);

	/* This finds the forms with "no-" and with an ending, too. */
	if (strstr(dashed, option + 1))
		return false;
	collection->environment =
		g_environ_setenv(collection->environment, "NODE_OPTIONS", options, TRUE);
	return true;
}

/* V8 aborts if it cannot write its map. A pid of 0 stands for any. */
static bool may_write_map(struct collection *collection, pid_t pid)
{
	g_autofree char *pattern =
		pid ? g_strdup_printf("/tmp/perf-%d.map", pid) : g_strdup("/tmp/perf-[0-9]*.map");
	uid_t user = collection->plan->as_root ? 0 : rights_user();
	bool may = true;
	glob_t maps = { 0 };
	struct stat map;

	glob(pattern, GLOB_NOSORT, NULL, &maps);
	for (size_t i = 0; may && i < maps.gl_pathc; i++)
		may = lstat(maps.gl_pathv[i], &map) ||
		      (map.st_uid == user && S_ISREG(map.st_mode) && map.st_mode & S_IWUSR);
	if (!may)
		note_add(
			collection->recording, "jit",
			"Node was not asked for a perf map, since it aborts if one with its pid is in the way, and %s is not this user's to write. Remove the stale maps from /tmp.",
			pid ? pattern : "some /tmp/perf-PID.map");
	globfree(&maps);
	return may;
}

/* V8 holds back the last 2 MB of its jitdump until it exits in good order, but not its map. */
static void tell_descendants(struct jit_settings *settings, struct collection *collection)
{
	if (add_to_environment(collection, "--perf-prof"))
		settings->asked[RUNTIME_node] |= SIDE_BIT(SIDE_JITDUMP);
	if (may_write_map(collection, 0) && add_to_environment(collection, "--perf-basic-prof"))
		settings->asked[RUNTIME_node] |= SIDE_BIT(SIDE_PERF_MAP);
	if (collection->plan->stacks)
		add_to_environment(collection, STACKS_OPTION);
}

static bool option_minds_ours(const char *option)
{
	/* clang-format off */
	static const char *const minding[] = {
		/* V8 hashes its flags into what it saves. */
		"snapshot", "build-s", "experimental-sea",
		/* Our script would be refused, or a file may give any option. */
		"permission", "experimental-permission", "experimental-policy",
		"experimental-config", "experimental-default-config", UNKNOWN_ARGUMENT + 1,
		/* Node would hand ours on to other processes. */
		"test", "watch", "run",
		/* The user has their own plans for V8's log, or ours would contradict them. */
		"log", "prof", "perf-", "ll-prof", "interpreted-frames", "jitless", "lite-mode",
		"compact-code", "v8-options",
	};
	/* clang-format on */
	g_autofree char *dashed = g_strdelimit(g_strdup(option), "_", '-');
	const char *name = dashed + strspn(dashed, "-");

	if (g_str_has_prefix(name, "no-"))
		name += strlen("no-");
	for (size_t i = 0; *option == '-' && i < G_N_ELEMENTS(minding); i++)
		if (g_str_has_prefix(name, minding[i]))
			return true;
	return false;
}

/* Node's own options end with the first word that cannot be an option's value. */
static bool arguments_mind_ours(char **words)
{
	for (bool may_be_value = false; *words; words++) {
		if (option_minds_ours(*words))
			return true;
		if (**words != '-' && !may_be_value)
			break;
		may_be_value = **words == '-' && !strchr(*words, '=');
	}
	return false;
}

static bool environment_minds_ours(char **environment)
{
	g_auto(GStrv) options =
		g_strsplit_set(g_environ_getenv(environment, "NODE_OPTIONS") ?: "", " \"", -1);

	for (char **option = options; *option; option++)
		if (option_minds_ours(*option))
			return true;
	return g_environ_getenv(environment, "NODE_COMPILE_CACHE");
}

/* The caller frees it. */
static char *first_line(const char *path)
{
	AUTO_CLOSE int fd = file_open_regular(path);
	char start[FIRST_LINE_BYTES] = "";

	return g_strndup(start, read(fd, start, sizeof(start) - 1) > 0 ? strcspn(start, "\n") : 0);
}

/* Not a script or a version manager that stands in for it, and may do anything. */
static bool is_node(const char *path)
{
	static const char *const names[] = { "node", "nodejs", NULL };
	g_autofree char *real = path ? realpath(path, NULL) : NULL;
	g_autofree char *start =
		real && g_strv_contains(names, basename(real)) ? first_line(real) : NULL;

	return start && g_str_has_prefix(start, "\177ELF");
}

/* The Node that a script's first line names, or NULL; and the words of that line. */
static char *find_interpreter(const struct plan *plan, const struct first_program *script,
			      GStrv *words)
{
	g_autofree char *line = first_line(script->path);

	if (!g_str_has_prefix(line, "#!") || strpbrk(line, "\r=") || access(script->path, X_OK) ||
	    !g_shell_parse_argv(line + strlen("#!"), NULL, words, NULL) || *(*words)[0] != '/')
		return NULL;

	unsigned at = !strcmp(basename((*words)[0]), "env");

	return g_strv_length(*words) == at + 1 ? launch_find_program(plan, (*words)[at]) : NULL;
}

/* The script comes last: it takes itself and all before it out of process.execArgv. */
static bool add_options(GStrvBuilder *words, struct jit_settings *settings,
			const struct collection *collection, bool with_dump)
{
	g_autofree char *script = jit_settings_write(settings, "start.cjs", &embedded_node_start);

	if (!script)
		return false;

	g_autofree char *preload = g_strconcat("--require=", script, NULL);
	g_autofree char *place = g_strconcat("--perf-prof-path=", settings->directory, NULL);

	g_strv_builder_add_many(words, "--perf-basic-prof", NAMELESS_LOG,
				"--no-logfile-per-isolate", NULL);
	/* V8 aborts if it cannot map the jitdump as executable. */
	if (with_dump && !access(script, X_OK))
		g_strv_builder_add_many(words, "--perf-prof", place, NULL);
	if (collection->plan->stacks)
		g_strv_builder_add(words, STACKS_OPTION);
	g_strv_builder_add(words, preload);
	settings->asked[RUNTIME_node] |= SIDE_BIT(SIDE_PERF_MAP);
	return true;
}

static void tell_command(struct jit_settings *settings, struct collection *collection,
			 const struct first_program *first)
{
	g_auto(GStrv) line = NULL;
	g_autofree char *node =
		find_interpreter(collection->plan, first, &line) ?: g_strdup(first->path);

	/* V8 aborts if it cannot make its map and its log. */
	if (!is_node(node) || (!line && arguments_mind_ours(first->arguments)) ||
	    environment_minds_ours(first->environment) || access("/tmp", W_OK) ||
	    (!first->keeps_pid && !may_write_map(collection, 0)))
		return;

	/* Before it had this option, V8 wrote its jitdump in the working directory, for all to see.
	 */
	const char *trial[] = { node, "--perf-prof-path=/", "--version", NULL };
	int status = command_try(trial, first->environment);
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	if (line)
		g_strv_builder_addv(builder, (const char **)line);
	if ((status && status != NODE_BAD_OPTION) ||
	    !add_options(builder, settings, collection, !status))
		return;
	if (line)
		g_strv_builder_add(builder, first->path);

	g_auto(GStrv) words = g_strv_builder_end(builder);

	command_insert(collection, first, (const char **)words, !line);
	collection->command_suits = first->keeps_pid ? may_write_map : NULL;
}

static void prepare(struct jit_settings *settings, struct collection *collection,
		    const struct first_program *first)
{
	/* Its log, which NODE_OPTIONS cannot redirect, would go to standard output instead. */
	if (collection->plan->jit_env && !faccessat(AT_FDCWD, ".", W_OK, AT_EACCESS))
		tell_descendants(settings, collection);
	else if (first)
		tell_command(settings, collection, first);
}

static side_kinds files_asked_in(const char *options)
{
	g_autofree char *dashed = g_strdelimit(g_strdup(options ?: ""), "_", '-');

	return (strstr(dashed, "--perf-prof") ? SIDE_BIT(SIDE_JITDUMP) : 0) |
	       (strstr(dashed, "--perf-basic-prof") ? SIDE_BIT(SIDE_PERF_MAP) : 0);
}

static side_kinds asked_by_user(const struct host *host, const struct collection *collection)
{
	g_autofree char *own = host_text(host, "cmdline");
	g_autofree char *launched = g_strjoinv("\n", collection->plan->command);
	g_autofree char *options = host_variable(host, "NODE_OPTIONS");
	const char *ours = g_environ_getenv(collection->environment, "NODE_OPTIONS");
	side_kinds asked = files_asked_in(launched);

	if (own && !strstr(own, NAMELESS_LOG))
		asked |= files_asked_in(own);
	if (!collection->plan->jit_env)
		return asked | files_asked_in(options);
	/* Something under the command has put other options in the place of ours. */
	return options && ours && !strstr(options, ours) ? ~0u : asked;
}

/* V8 opens a log for each thread beside its jitdump. Says whether there was any. */
static bool remove_v8_logs(const struct jit_process *process)
{
	const struct followed *dump = &process->files[SIDE_JITDUMP];
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", dump->directory);
	g_autofree char *pattern = g_strdup_printf("isolate-*-%d-v8.log", process->host.own_pid);
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
	bool found = false;

	for (const char *name; directory && (name = g_dir_read_name(directory));) {
		if (fnmatch(pattern, name, 0))
			continue;

		AUTO_CLOSE int log = guarded_open(dump->directory, name, process->host.user);

		guarded_remove(dump->directory, name, log);
		found = true;
	}
	return found;
}

/* V8 writes each line before the code runs, and uses addresses again. */
static void time_map(struct jit_process *process)
{
	__auto_type lengths = &process->map_lengths;
	uint64_t size = followed_size(&process->files[SIDE_PERF_MAP]);

	/* Of a time with no growth, only the ends matter. */
	if (lengths->count > 1 && array_last(lengths)[-1].size == size)
		lengths->count--;
	process->is_compiling = lengths->count && array_last(lengths)->size < size;
	array_push(lengths, (struct map_length){ .time = clock_now(), .size = size });
}

static void look(struct jit_process *process)
{
	struct followed *dump = &process->files[SIDE_JITDUMP];
	bool has_map = process->hosts[RUNTIME_node] && process->files[SIDE_PERF_MAP].name;

	if (dump->name && process->asked[RUNTIME_node] & SIDE_BIT(SIDE_JITDUMP) &&
	    (!dump->is_ours || process->is_settled) && (remove_v8_logs(process) || has_map))
		followed_adopt(dump);
	if (has_map && process->files[SIDE_PERF_MAP].is_ours && !process->dump_path)
		time_map(process);
}

static void explain(const struct jit_process *process, struct recording *recording)
{
	if (process->dump_path)
		return;
	if (process->contents[SIDE_PERF_MAP].contents)
		note_add(
			recording, "jit",
			"Node wrote no jitdump, so JavaScript has no lines or assembly. 'sepctl record --jit-env' asks for one, which Node writes in its working directory; that must be writable.");
	else
		note_add(
			recording, "jit",
			"JavaScript has no names in a Node that was not the command itself, or that has options such as --test. 'sepctl record --jit-env' names it, unless it needs a startup snapshot or a code cache, or cannot write in its working directory.");
}

const struct runtime_collector node_collector = {
	.prepare = prepare,
	.asked_by_user = asked_by_user,
	.look = look,
	.explain = explain,
};
