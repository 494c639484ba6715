#include "collect/jit/settings.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/embed.h"
#include "base/file.h"
#include "base/rights.h"
#include "binary/jitdump_format.h"

/* Empty if sepctl was built without a JDK. */
extern const struct embedded embedded_jvm_library;

/* A line dismisses it. Otherwise it outlasts sepctl and every process that has the settings. */
static const char keeper_script[] =
	"read -r line && exit; rm -rf \"$1/side\"; "
	"while grep -qsF \"$1\" /proc/[0-9]*/environ; do sleep 5; done; rm -rf \"$1\"";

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

/* Others may pass through to the JVM's library, in case the command changes its user. */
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

static void set(struct collection *collection, const char *name, const char *value)
{
	collection->environment = g_environ_setenv(collection->environment, name, value, FALSE);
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
		set(collection, "DOTNET_PerfMapEnabled", "2");
		set(collection, "DOTNET_PerfMapJitDumpPath", settings->side_path);
		/* .NET 10 breaks off its jitdump at the first whole block of stubs. */
		set(collection, "DOTNET_PerfMapStubGranularity", "2");
	}
	if (has_setting(collection, "DOTNET_EnableEventPipe=") ||
	    has_setting(collection, "COMPlus_EnableEventPipe=") ||
	    has_setting(collection, "DOTNET_EventPipe") ||
	    has_setting(collection, "COMPlus_EventPipe"))
		return;
	set(collection, "DOTNET_EnableEventPipe", "1");
	set(collection, "DOTNET_EventPipeOutputPath", path);
	set(collection, "DOTNET_EventPipeConfig", events);
	set(collection, "DOTNET_EventPipeOutputStreaming", "1");
	set(collection, "DOTNET_EventPipeRundown", "0"); /* it would only repeat the stream */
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
	static const char *added[] = { "--perf-basic-prof", "--logfile=+" /* a nameless file */,
				       "--no-logfile-per-isolate", NULL };
	char **command = collection->plan->command;
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();

	if (strcmp(basename(command[0]), "node") != 0 &&
	    strcmp(basename(command[0]), "nodejs") != 0)
		return;
	g_strv_builder_add(words, command[0]);
	g_strv_builder_addv(words, added);
	g_strv_builder_addv(words, (const char **)command + 1);
	collection->command = g_strv_builder_end(words);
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

/* Its trampolines slow every call, and show only in stacks. */
static void ask_python(struct jit_settings *settings, struct collection *collection)
{
	if (!collection->plan->stacks || has_setting(collection, "PYTHONPERFSUPPORT=") ||
	    has_setting(collection, "PYTHON_PERF_JIT_SUPPORT="))
		return;
	set(collection, "PYTHONPERFSUPPORT", "1");
	settings->asked |= ASKED_PYTHON_MAP;
}

static bool may_hide_directory(char **command)
{
	static const char *const sandboxes[] = { "unshare",  "bwrap", "chroot",	  "nsenter",
						 "firejail", "bazel", "bazelisk", NULL };

	for (; *command; command++) {
		g_autofree char *name = g_path_get_basename(*command);

		if (g_strv_contains(sandboxes, name))
			return true;
	}
	return false;
}

/*
 * Every variable that gives a JVM options makes it print a line. Instead, the launcher is told
 * that our library is the JVM; it starts the real one with itself as an agent. A launcher that
 * cannot load it gives up, so where that is likely we leave Java to be attached to.
 */
static void ask_java(const struct jit_settings *settings, struct collection *collection)
{
	g_autofree char *path = g_build_filename(settings->directory, "libjvm.so", NULL);

	if (!embedded_jvm_library.size || may_hide_directory(collection->plan->command))
		return;

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700);

	if (!file_write(fd, embedded_jvm_library.bytes, embedded_jvm_library.size) ||
	    fchmod(fd, 0755) || access(path, X_OK))
		return;
	set(collection, "JDK_ALTERNATE_VM", settings->directory);
	set(collection, JIT_DIRECTORY_VARIABLE, settings->side_path);
	if (collection->plan->stacks)
		set(collection, JIT_STACKS_VARIABLE, "1");
}

void jit_settings_apply(struct jit_settings *settings, struct collection *collection)
{
	*settings = (struct jit_settings){ .side = -1, .keeper = -1 };
	if (!collection->plan->command)
		return;
	ask_node(settings, collection);
	ask_python(settings, collection);
	if (!make_directory(settings))
		return;
	ask_dotnet(settings, collection);
	ask_java(settings, collection);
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
