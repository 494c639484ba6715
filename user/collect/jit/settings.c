#include "collect/jit/settings.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/rights.h"
#include "collect/jit/command.h"
#include "preload/jvm/contract.h"

extern const struct embedded embedded_python_start;

/* A line dismisses it. Otherwise it outlasts sepctl and every process that has the settings. */
static const char keeper_script[] =
	"read -r line && exit; rm -rf \"$1/side\" \"$1/python\"; pause=1; "
	"while grep -qsF \"$1\" /proc/[0-9]*/environ; "
	"do sleep $pause; pause=$((pause < 16 ? 2 * pause : pause)); done; rm -rf \"$1\"";

static void prepare_keeper(void *unused)
{
	setsid(); /* out of the reach of Ctrl-C */
	rights_drop(NULL);
}

static void start_keeper(struct jit_settings *settings)
{
	const char *command[] = { "/bin/sh",	       "-c", keeper_script, "sepctl-keeper",
				  settings->directory, NULL };
	const char *environment[] = { "PATH=/usr/bin:/bin", NULL };

	g_spawn_async_with_pipes("/", (char **)command, (char **)environment,
				 G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL |
					 G_SPAWN_CLOEXEC_PIPES,
				 prepare_keeper, NULL, NULL, &settings->keeper, NULL, NULL, NULL);
}

/* Others may pass through to what it holds for Java and Python, in case the command changes its
 * user. */
static bool make_directory(struct jit_settings *settings)
{
	g_autofree char *made = g_dir_make_tmp("sep-jit-XXXXXX", NULL);

	if (!made)
		return false;
	settings->directory = g_canonicalize_filename(made, NULL);
	settings->side_path = g_build_filename(settings->directory, "side", NULL);
	start_keeper(settings);
	if (!chmod(settings->directory, 0711) && !mkdir(settings->side_path, 0700))
		settings->side = open(settings->side_path, O_PATH | O_CLOEXEC | O_NOFOLLOW);
	return settings->side >= 0;
}

void jit_settings_set(struct collection *collection, const char *name, const char *value)
{
	collection->environment = g_environ_setenv(collection->environment, name, value, FALSE);
}

char *jit_settings_write(const struct jit_settings *settings, const char *name,
			 const struct embedded *contents)
{
	g_autofree char *path = g_build_filename(settings->directory, name, NULL);
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700);

	return file_write(fd, contents->bytes, contents->size) && !fchmod(fd, 0755)
		       ? g_steal_pointer(&path)
		       : NULL;
}

static bool has_setting(const struct collection *collection, const char *prefix)
{
	for (char **variable = collection->environment; *variable; variable++)
		if (g_str_has_prefix(*variable, prefix))
			return true;
	return false;
}

/* A feature that the user has any setting for stays wholly theirs. */
static void ask_dotnet(const struct jit_settings *settings, struct collection *collection)
{
	g_autofree char *path = g_build_filename(settings->side_path, "{pid}.nettrace", NULL);
	g_autofree char *events = g_strdup_printf("%s:%#x:%d", DOTNET_PROVIDER, DOTNET_CODE_EVENTS,
						  DOTNET_EVENT_LEVEL);

	if (!has_setting(collection, "DOTNET_PerfMap") &&
	    !has_setting(collection, "COMPlus_PerfMap")) {
		jit_settings_set(collection, "DOTNET_PerfMapEnabled", "2");
		jit_settings_set(collection, "DOTNET_PerfMapJitDumpPath", settings->side_path);
		/* .NET 10 breaks off its jitdump at the first whole block of stubs. */
		jit_settings_set(collection, "DOTNET_PerfMapStubGranularity", "2");
	}
	if (has_setting(collection, "DOTNET_EnableEventPipe=") ||
	    has_setting(collection, "COMPlus_EnableEventPipe=") ||
	    has_setting(collection, "DOTNET_EventPipe") ||
	    has_setting(collection, "COMPlus_EventPipe"))
		return;
	jit_settings_set(collection, "DOTNET_EnableEventPipe", "1");
	jit_settings_set(collection, "DOTNET_EventPipeOutputPath", path);
	jit_settings_set(collection, "DOTNET_EventPipeConfig", events);
	jit_settings_set(collection, "DOTNET_EventPipeOutputStreaming", "1");
	jit_settings_set(collection, "DOTNET_EventPipeRundown",
			 "0"); /* it would only repeat the stream */
}

static bool add_node_option(struct collection *collection, const char *option)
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

static void give_node_arguments(struct jit_settings *settings, struct collection *collection)
{
	static const char *const added[] = { "--perf-basic-prof", NODE_NAMELESS_LOG,
					     "--no-logfile-per-isolate", NULL };
	g_autofree char *program = command_program(collection->plan->command);
	const char *name = program ? basename(program) : "";

	if (strcmp(name, "node") != 0 && strcmp(name, "nodejs") != 0)
		return;
	command_add_arguments(collection, added);
	settings->asked |= ASKED_NODE_MAP;
}

/* V8 holds back the last 2 MB of its jitdump until it exits in good order, but not its map. */
static void ask_node(struct jit_settings *settings, struct collection *collection)
{
	/* Its log, which NODE_OPTIONS cannot redirect, would go to standard output instead. */
	if (faccessat(AT_FDCWD, ".", W_OK, AT_EACCESS)) {
		give_node_arguments(settings, collection);
		return;
	}
	if (add_node_option(collection, "--perf-prof"))
		settings->asked |= ASKED_NODE_DUMP;
	if (add_node_option(collection, "--perf-basic-prof"))
		settings->asked |= ASKED_NODE_MAP;
	if (collection->plan->stacks)
		add_node_option(collection, "--interpreted-frames-native-stack");
}

/*
 * Its trampolines slow every call, and show only in stacks. A directory that is missing from
 * PYTHONPATH is passed over in silence, so a Python that cannot see ours runs as ever.
 */
static void ask_python(struct jit_settings *settings, struct collection *collection)
{
	if (!collection->plan->stacks || has_setting(collection, "PYTHONPERFSUPPORT=") ||
	    has_setting(collection, "PYTHON_PERF_JIT_SUPPORT="))
		return;

	const char *given = g_environ_getenv(collection->environment, "PYTHONPATH") ?: "";
	g_autofree char *directory = g_build_filename(settings->directory, "python", NULL);
	g_autofree char *path = g_strconcat(directory, *given ? ":" : "", given, NULL);

	if (strchr(directory, ':') || mkdir(directory, 0700) || chmod(directory, 0755))
		return;
	/* A file in its way keeps a Python that runs as root from making what we cannot remove. */
	g_free(jit_settings_write(settings, "python/__pycache__", &(struct embedded){ "" }));
	g_free(jit_settings_write(settings, "python/sitecustomize.py", &embedded_python_start));
	collection->environment =
		g_environ_setenv(collection->environment, "PYTHONPATH", path, TRUE);
	settings->asked |= ASKED_PYTHON_MAP;
}

void jit_settings_apply(struct jit_settings *settings, struct collection *collection)
{
	*settings = (struct jit_settings){ .side = -1, .keeper = -1 };
	if (!collection->plan->command)
		return;
	ask_node(settings, collection);
	if (!make_directory(settings))
		return;
	jit_settings_set(collection, JIT_DIRECTORY_VARIABLE, settings->side_path);
	ask_python(settings, collection);
	ask_dotnet(settings, collection);
	ask_java(settings, collection);
}

void jit_settings_account(const struct jit_settings *settings, struct recording *recording)
{
	if (!faccessat(settings->side, "python-off", F_OK, 0))
		note_add(
			recording, "jit",
			"Python functions are missing from some stacks. The trampolines that show them were turned off, or never on, where they could change what the program does: it allows deep recursion, has small stacks or uses CPython's JIT. PYTHONPERFSUPPORT=1 turns them on regardless.");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	remove(path);
	return 0;
}

void jit_settings_withdraw(struct jit_settings *settings, bool in_use)
{
	if (settings->directory)
		nftw(in_use ? settings->side_path : settings->directory, remove_entry, 4,
		     FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	if (!in_use)
		file_write(settings->keeper, "\n", 1);
	file_close(&settings->keeper);
	file_close(&settings->side);
	g_free(settings->directory);
	g_free(settings->side_path);
}
