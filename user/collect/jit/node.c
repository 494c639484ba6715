/* Asks Node for a perf map, and for a jitdump where that can be had. */
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collect/jit/settings.h"
#include "collect/launch.h"
#include "system/file.h"
#include "system/rights.h"

extern const struct embedded embedded_node_start;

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
		settings->asked |= ASKED_NODE_DUMP;
	if (may_write_map(collection, 0) && add_to_environment(collection, "--perf-basic-prof"))
		settings->asked |= ASKED_NODE_MAP;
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

/* Before it had this option, V8 wrote its jitdump in the working directory, for all to see. */
static int try_dump_option(const char *node, char **environment)
{
	return command_try((const char *[]){ node, "--perf-prof-path=/", "--version", NULL },
			   environment);
}

/* The script comes last: it takes itself and all before it out of process.execArgv. */
static bool add_options(GStrvBuilder *words, struct jit_settings *settings,
			const struct collection *collection, bool with_dump)
{
	g_autofree char *script =
		jit_settings_make_directory(settings)
			? jit_settings_write(settings, "start.cjs", &embedded_node_start)
			: NULL;

	if (!script)
		return false;

	g_autofree char *preload = g_strconcat("--require=", script, NULL);
	g_autofree char *place = g_strconcat("--perf-prof-path=", settings->directory, NULL);

	g_strv_builder_add_many(words, "--perf-basic-prof", NODE_NAMELESS_LOG,
				"--no-logfile-per-isolate", NULL);
	/* V8 aborts if it cannot map the jitdump as executable. */
	if (with_dump && !access(script, X_OK))
		g_strv_builder_add_many(words, "--perf-prof", place, NULL);
	if (collection->plan->stacks)
		g_strv_builder_add(words, STACKS_OPTION);
	g_strv_builder_add(words, preload);
	settings->asked |= ASKED_NODE_MAP;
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
	    !may_write_map(collection, 0))
		return;

	int status = try_dump_option(node, first->environment);
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	if (line)
		g_strv_builder_addv(builder, (const char **)line);
	if ((status && status != NODE_BAD_OPTION) ||
	    !add_options(builder, settings, collection, !status))
		return;
	if (line)
		g_strv_builder_add(builder, first->path);

	g_auto(GStrv) words = g_strv_builder_end(builder);

	(line ? command_replace_program : command_add_arguments)(collection, (const char **)words);
}

void ask_node(struct jit_settings *settings, struct collection *collection,
	      const struct first_program *first)
{
	/* Its log, which NODE_OPTIONS cannot redirect, would go to standard output instead. */
	if (collection->plan->jit_env && !faccessat(AT_FDCWD, ".", W_OK, AT_EACCESS))
		tell_descendants(settings, collection);
	else if (first)
		tell_command(settings, collection, first);
}
