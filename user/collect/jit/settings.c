#include "collect/jit/settings.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/jvm_contract.h"
#include "system/file.h"
#include "system/rights.h"

extern const struct embedded embedded_python_start;

/*
 * A line dismisses it. Otherwise it outlasts sepctl and every process that has been told of the
 * directory. The brackets keep grep from finding its own arguments.
 */
static const char keeper_script[] =
	"read -r line && exit; rm -rf \"$1/side\" \"$1/python\"; pause=1; "
	"while (cd /proc; cat [0-9]*/environ [0-9]*/cmdline; ls -l [0-9]*/fd) | "
	"grep -qa \"${1##*/}[/]\"; "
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

/* Others may pass through to the files that it holds, in case the command changes its user. */
bool jit_settings_make_directory(struct jit_settings *settings)
{
	if (settings->directory)
		return settings->side >= 0;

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
static void ask_dotnet(struct jit_settings *settings, struct collection *collection)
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
	settings->asked |= ASKED_DOTNET_TRACE;
	jit_settings_set(collection, "DOTNET_EnableEventPipe", "1");
	jit_settings_set(collection, "DOTNET_EventPipeOutputPath", path);
	jit_settings_set(collection, "DOTNET_EventPipeConfig", events);
	jit_settings_set(collection, "DOTNET_EventPipeOutputStreaming", "1");
	jit_settings_set(collection, "DOTNET_EventPipeRundown",
			 "0"); /* it would only repeat the stream */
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

	const struct plan *plan = collection->plan;
	struct first_program first;
	const struct first_program *known = first_program_find(&first, collection) ? &first : NULL;

	if ((plan->jit_env || plan->java_agent) && jit_settings_make_directory(settings))
		jit_settings_set(collection, JIT_DIRECTORY_VARIABLE, settings->side_path);
	if (plan->jit_env && settings->side >= 0) {
		ask_python(settings, collection);
		ask_dotnet(settings, collection);
	}
	ask_node(settings, collection, known);
	ask_java(settings, collection, known);
	first_program_free(&first);
}

/* CPython has had trampolines since 3.12. */
static bool is_recent_python(const char *path)
{
	const char *version = strstr(basename(path), "python3.");

	return version && strtoul(version + strlen("python3."), NULL, 10) >= 12;
}

static bool ran_recent_python(const struct recording *recording)
{
	g_autofree bool *is_python = g_new(bool, recording->modules.count);

	for (uint32_t i = 0; i < recording->modules.count; i++)
		is_python[i] = is_recent_python(
			recording_text(recording, recording->modules.items[i].path));
	for_each(location, &recording->locations)
		if (is_python[location->module])
			return true;
	return false;
}

void jit_settings_account(const struct jit_settings *settings, const struct collection *collection,
			  bool has_python_names)
{
	struct recording *recording = collection->recording;

	if (!faccessat(settings->side, "python-off", F_OK, 0))
		note_add(
			recording, "jit",
			"Python functions are missing from some stacks. The trampolines that show them were turned off, or never on, where they could change what the program does: it allows deep recursion, has small stacks or uses CPython's JIT. PYTHONPERFSUPPORT=1 turns them on regardless.");
	else if (collection->plan->stacks && !collection->plan->jit_env && !has_python_names &&
		 ran_recent_python(recording))
		note_add(
			recording, "jit",
			"Stacks show the Python interpreter, but no Python functions. For those, launch it with 'sepctl record -g --jit-env', or run 'python -X perf'; either slows every call.");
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
