/* CPython: turns on its perf trampolines, which write a perf map. */
#include <sys/stat.h>
#include <unistd.h>

#include "collect/jit/runtime.h"

extern const struct embedded embedded_python_start;

/*
 * Its trampolines slow every call, and show only in stacks. A directory that is missing from
 * PYTHONPATH is passed over in silence, so a Python that cannot see ours runs as ever.
 */
static void prepare(struct jit_settings *settings, struct collection *collection,
		    const struct first_program *first)
{
	if (!collection->plan->jit_env || settings->side < 0 || !collection->plan->stacks ||
	    jit_settings_has(collection, "PYTHONPERFSUPPORT=") ||
	    jit_settings_has(collection, "PYTHON_PERF_JIT_SUPPORT="))
		return;

	const char *given = g_environ_getenv(collection->environment, "PYTHONPATH") ?: "";
	g_autofree char *directory = g_build_filename(settings->directory, "python", NULL);
	g_autofree char *path = g_strconcat(directory, *given ? ":" : "", given, NULL);

	if (strchr(directory, ':') || mkdir(directory, 0700) || chmod(directory, 0755))
		return;
	/* A file in its way keeps a Python that runs as root from making what we cannot remove. */
	g_free(jit_settings_write(settings, "python/__pycache__",
				  &(struct embedded){ .bytes = "" }));
	g_free(jit_settings_write(settings, "python/sitecustomize.py", &embedded_python_start));
	collection->environment =
		g_environ_setenv(collection->environment, "PYTHONPATH", path, TRUE);
	settings->asked[RUNTIME_python] = SIDE_BIT(SIDE_PERF_MAP);
}

static side_kinds asked_by_user(const struct host *host, const struct collection *collection)
{
	g_autofree char *own = host_text(host, "cmdline");
	g_autofree char *launched = g_strjoinv("\n", collection->plan->command);
	g_autofree char *both = g_strjoin("\n", launched, own, NULL);

	return g_regex_match_simple("-X\\s?perf|PYTHONPERFSUPPORT=", both, G_REGEX_RAW, 0)
		       ? SIDE_BIT(SIDE_PERF_MAP)
		       : 0;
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

static void conclude(const struct jit_settings *settings, const struct collection *collection,
		     bool was_seen)
{
	struct recording *recording = collection->recording;

	if (!faccessat(settings->side, "python-off", F_OK, 0))
		note_add(
			recording, "jit",
			"Python functions are missing from some stacks. The trampolines that show them were turned off, or never on, where they could change what the program does: it allows deep recursion, has small stacks or uses CPython's JIT. PYTHONPERFSUPPORT=1 turns them on regardless.");
	else if (collection->plan->stacks && !collection->plan->jit_env && !was_seen &&
		 ran_recent_python(recording))
		note_add(
			recording, "jit",
			"Stacks show the Python interpreter, but no Python functions. For those, launch it with 'sepctl record -g --jit-env', or run 'python -X perf'; either slows every call.");
}

const struct runtime_collector python_collector = {
	.prepare = prepare,
	.asked_by_user = asked_by_user,
	.conclude = conclude,
};
