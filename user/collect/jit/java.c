/*
 * Gets our agent into a launched JVM. A JVM that cannot load an agent that it was told of does not
 * start, and a descendant may be in a sandbox that hides it. So unless the user says otherwise,
 * only the command itself is told, once it has shown that it can.
 */
#include <sys/wait.h>
#include <unistd.h>

#include "base/embed.h"
#include "base/file.h"
#include "base/rights.h"
#include "collect/jit/command.h"
#include "collect/jit/guarded.h"
#include "collect/jit/settings.h"
#include "preload/jvm/contract.h"

/* Empty if sepctl was built without a JDK. */
extern const struct embedded embedded_jvm_library;

enum { MOST_LAUNCHER_BYTES = 1 << 16 };

/* The JDK's own java, javac and so on; not a script that stands in for one, and may do anything. */
static bool is_launcher(const char *path)
{
	static const char entry[] = "JLI_Launch";
	g_autofree char *directory = g_path_get_dirname(path);
	g_autofree char *java = g_build_filename(directory, "java", NULL);
	AUTO_CLOSE int fd = access(java, X_OK) ? -1 : file_open_regular(path);
	g_autoptr(GBytes) program = guarded_read(fd, MOST_LAUNCHER_BYTES);
	size_t size = 0;
	const void *bytes = program ? g_bytes_get_data(program, &size) : NULL;

	return bytes && size < MOST_LAUNCHER_BYTES && memmem(bytes, size, entry, sizeof(entry));
}

/* The agent ends a trial as soon as it is loaded. The user's own agents must not see that JVM. */
static bool passes_trial(const struct collection *collection, const char *path, const char *agent,
			 const char *stacks)
{
	static const char *const options[] = { "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS",
					       "_JAVA_OPTIONS" };
	g_autofree char *trial = g_strconcat(agent, "=" JVM_TRIAL_OPTION, NULL);
	const char *command[] = { path, trial, stacks, NULL };
	g_auto(GStrv) environment = g_strdupv(collection->environment);
	int status;

	for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
		environment = g_environ_unsetenv(environment, options[i]);
	return g_spawn_sync(NULL, (char **)command, environment,
			    G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL, rights_drop,
			    NULL, NULL, NULL, &status, NULL) &&
	       WIFEXITED(status) && WEXITSTATUS(status) == JVM_TRIAL_PASSED;
}

/* Its name is the one that JDK_ALTERNATE_VM needs. The caller frees the path. */
static char *write_agent(const struct jit_settings *settings)
{
	return jit_settings_write(settings, "libjvm.so", &embedded_jvm_library);
}

static void tell_command(const struct jit_settings *settings, struct collection *collection)
{
	g_autofree char *name = command_program(collection->plan->command);
	g_autofree char *found = name ? g_find_program_in_path(name) : NULL;
	g_autofree char *path = found ? realpath(found, NULL) : NULL;
	g_autofree char *library = path && is_launcher(path) ? write_agent(settings) : NULL;

	if (!library)
		return;

	const char *prefix = strcmp(basename(path), "java") ? "-J" : "";
	g_autofree char *agent = g_strconcat(prefix, "-agentpath:", library, NULL);
	g_autofree char *stacks =
		collection->plan->stacks ? g_strconcat(prefix, JVM_STACKS_OPTION, NULL) : NULL;

	if (passes_trial(collection, path, agent, stacks))
		command_add_arguments(collection, (const char *[]){ agent, stacks, NULL });
}

/*
 * Every variable that gives a JVM options makes it print a line. Instead, the launcher is told
 * that our library is the JVM; it starts the real one with itself as an agent.
 */
static void tell_descendants(const struct jit_settings *settings, struct collection *collection)
{
	g_autofree char *library = write_agent(settings);

	if (!library)
		return;
	jit_settings_set(collection, "JDK_ALTERNATE_VM", settings->directory);
	if (collection->plan->stacks)
		jit_settings_set(collection, JIT_STACKS_VARIABLE, "1");
}

void ask_java(struct jit_settings *settings, struct collection *collection)
{
	if (!embedded_jvm_library.size)
		return;
	if (collection->plan->java_agent)
		tell_descendants(settings, collection);
	else
		tell_command(settings, collection);
}
