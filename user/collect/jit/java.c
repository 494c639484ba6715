/*
 * Gets our agent into a launched JVM. A JVM that cannot load an agent that it was told of does not
 * start, and a descendant may be in a sandbox that hides it. So unless the user says otherwise,
 * only the command itself is told, once it has shown that it can.
 */
#include <errno.h>
#include <unistd.h>

#include "base/embed.h"
#include "collect/jit/settings.h"
#include "formats/jvm_contract.h"
#include "system/file.h"
#include "system/safe_open.h"

/* Empty if sepctl was built without a JDK. */
extern const struct embedded embedded_jvm_library;

enum { MOST_LAUNCHER_BYTES = 1 << 16, MOST_OPTION_BYTES = 1 << 24, MOST_OPTION_FILES = 16 };

static const char *const option_variables[] = { "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS",
						"_JAVA_OPTIONS" };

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

static bool options_mind_agent(const char *options, unsigned *files_left);

/* What cannot be read without taking it from the JVM, such as a pipe, may say anything. */
static bool file_minds_agent(const char *path, unsigned *files_left)
{
	if (access(path, F_OK) && errno == ENOENT)
		return false;

	AUTO_CLOSE int fd = file_open_regular(path);
	g_autoptr(GBytes) contents = guarded_read(fd, MOST_OPTION_BYTES);
	size_t size = 0;
	const char *bytes = contents ? g_bytes_get_data(contents, &size) : "";
	g_autofree char *options = g_strndup(bytes, size);

	if (fd < 0 || size == MOST_OPTION_BYTES || !*files_left)
		return true;
	--*files_left;
	return options_mind_agent(options, files_left);
}

/* A JVM that saves its state refuses an agent, or would save ours. Some JVMs take none. */
static bool option_minds_agent(const char *option, unsigned *files_left)
{
	static const char *const minding[] = { "ArchiveClassesAtExit",
					       "AutoCreateSharedArchive",
					       "RecordDynamicDumpInfo",
					       "DumpSharedSpaces",
					       "-Xshare:dump",
					       "-XX:AOT",
					       "-XX:CRaC",
					       "-XXaltjvm",
					       "-minimal",
					       UNKNOWN_ARGUMENT };
	static const char *const before_path[] = { "@", "-XX:VMOptionsFile=", "-XX:Flags=" };

	if (g_str_has_prefix(option, "-J"))
		option += strlen("-J");
	for (size_t i = 0; i < G_N_ELEMENTS(minding); i++)
		if (strstr(option, minding[i]))
			return true;
	for (size_t i = 0; i < G_N_ELEMENTS(before_path); i++)
		if (g_str_has_prefix(option, before_path[i]))
			return file_minds_agent(option + strlen(before_path[i]), files_left);
	return false;
}

static bool any_minds_agent(char **options, unsigned *files_left)
{
	while (*options && !option_minds_agent(*options, files_left))
		options++;
	return *options;
}

static bool options_mind_agent(const char *options, unsigned *files_left)
{
	g_auto(GStrv) words = NULL;

	if (!g_shell_parse_argv(options, NULL, &words, NULL))
		words = g_strsplit_set(options, " \t\r\n'\"", -1);
	return any_minds_agent(words, files_left);
}

static bool minds_agent(const struct first_program *java)
{
	unsigned files_left = MOST_OPTION_FILES;

	for (size_t i = 0; i < G_N_ELEMENTS(option_variables); i++)
		if (options_mind_agent(g_environ_getenv(java->environment, option_variables[i])
					       ?: "",
				       &files_left))
			return true;
	return any_minds_agent(java->arguments, &files_left);
}

/* The agent ends a trial as soon as it is loaded. The user's own agents must not see that JVM. */
static bool passes_trial(const struct first_program *java, const char *agent)
{
	g_autofree char *trial = g_strconcat(agent, "=" JVM_TRIAL_OPTION, NULL);
	g_auto(GStrv) environment = g_strdupv(java->environment);

	for (size_t i = 0; i < G_N_ELEMENTS(option_variables); i++)
		environment = g_environ_unsetenv(environment, option_variables[i]);
	return command_try((const char *[]){ java->path, trial, NULL }, environment) ==
	       JVM_TRIAL_PASSED;
}

/* Its name is the one that JDK_ALTERNATE_VM needs. The caller frees the path. */
static char *write_agent(struct jit_settings *settings)
{
	return jit_settings_make_directory(settings)
		       ? jit_settings_write(settings, "libjvm.so", &embedded_jvm_library)
		       : NULL;
}

static void tell_command(struct jit_settings *settings, struct collection *collection,
			 const struct first_program *first)
{
	g_autofree char *path = realpath(first->path, NULL);
	g_autofree char *library =
		path && is_launcher(path) && !minds_agent(first) ? write_agent(settings) : NULL;

	if (!library)
		return;

	const char *prefix = strcmp(basename(path), "java") ? "-J" : "";
	g_autofree char *agent = g_strconcat(prefix, "-agentpath:", library, NULL);
	g_autofree char *option = g_strconcat(agent, "=", settings->side_path, NULL);
	/* It changes the JVM's code, and other methods of unwinding do without. */
	g_autofree char *stacks = collection->plan->stacks == STACKS_FP
					  ? g_strconcat(prefix, JVM_STACKS_OPTION, NULL)
					  : NULL;

	if (passes_trial(first, agent))
		command_add_arguments(collection, (const char *[]){ option, stacks, NULL });
}

/*
 * Every variable that gives a JVM options makes it print a line. Instead, the launcher is told
 * that our library is the JVM; it starts the real one with itself as an agent.
 */
static void tell_descendants(struct jit_settings *settings, struct collection *collection)
{
	g_autofree char *library = write_agent(settings);

	if (!library)
		return;
	jit_settings_set(collection, "JDK_ALTERNATE_VM", settings->directory);
	if (collection->plan->stacks)
		jit_settings_set(collection, JIT_STACKS_VARIABLE, "1");
}

void ask_java(struct jit_settings *settings, struct collection *collection,
	      const struct first_program *first)
{
	if (!embedded_jvm_library.size)
		return;
	if (collection->plan->java_agent)
		tell_descendants(settings, collection);
	else if (first)
		tell_command(settings, collection, first);
}
