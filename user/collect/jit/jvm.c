/*
 * The JVM. A launched one gets our agent. A JVM that cannot load an agent that it was told of does
 * not start, and a descendant may be in a sandbox that hides it. So unless the user says otherwise,
 * only the command itself is told, once it has shown that it can.
 *
 * Any other is asked for snapshots of its perf map, as `jcmd PID Compiler.perfmap` does. Our agent
 * would say more, but could never be unloaded.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/jit/runtime.h"
#include "formats/jvm_contract.h"
#include "system/file.h"
#include "system/host.h"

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

/* The name that JDK_ALTERNATE_VM needs. */
#define AGENT_NAME "libjvm.so"

static void tell_command(struct jit_settings *settings, struct collection *collection,
			 const struct first_program *first)
{
	g_autofree char *path = realpath(first->path, NULL);
	g_autofree char *library =
		path && is_launcher(path) && !minds_agent(first)
			? jit_settings_write(settings, AGENT_NAME, &embedded_jvm_library)
			: NULL;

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
		command_insert(collection, first, (const char *[]){ option, stacks, NULL }, true);
}

/*
 * Every variable that gives a JVM options makes it print a line. Instead, the launcher is told
 * that our library is the JVM; it starts the real one with itself as an agent.
 */
static void tell_descendants(struct jit_settings *settings, struct collection *collection)
{
	g_autofree char *library = jit_settings_write(settings, AGENT_NAME, &embedded_jvm_library);

	if (!library)
		return;
	jit_settings_set(collection, "JDK_ALTERNATE_VM", settings->directory);
	if (collection->plan->stacks)
		jit_settings_set(collection, JIT_STACKS_VARIABLE, "1");
}

static void prepare(struct jit_settings *settings, struct collection *collection,
		    const struct first_program *first)
{
	if (!embedded_jvm_library.size)
		return;
	if (collection->plan->java_agent)
		tell_descendants(settings, collection);
	else if (first)
		tell_command(settings, collection, first);
}

enum { LISTENER_WAIT_MS = 3000, LISTENER_POLL_MS = 10, MOST_COUNTER_BYTES = 1 << 20 };

/* Code that is newer than the last snapshot has no names, so they go on while they are cheap. */
enum { USUAL_PAUSE_MS = 400, PAUSE_PER_COST = 100 };

struct snapshots {
	struct attachment *attachment;
	const char *socket;
	GHashTable *entries; /* the lines of the last one */
};

static bool has_thread(const struct host *host, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/task", host->proc);
	g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);

	for (const char *tid; threads && (tid = g_dir_read_name(threads));) {
		g_autofree char *found = file_text("%s/%s/comm", path, tid);

		if (!g_strcmp0(found, name))
			return true;
	}
	return false;
}

/* The file of counters that it maps. NULL under -XX:-UsePerfData. */
static GBytes *read_counters(const struct host *host)
{
	g_autofree char *maps = host_text(host, "maps");
	const char *found = maps ? strstr(maps, "/tmp/hsperfdata_") : NULL;
	g_autofree char *path = found ? g_strndup(found, strcspn(found, "\n")) : NULL;
	AUTO_CLOSE int handle = path ? guarded_find(host->root, path) : -1;
	AUTO_CLOSE int fd = file_reopen_regular(handle);

	return guarded_read(fd, MOST_COUNTER_BYTES);
}

/* Whether this file of its directory in /proc turns attaching off, or names a file that could. */
static bool may_forbid(const struct host *host, const char *file)
{
	g_autofree char *text = host_text(host, file);

	return !text || g_regex_match_simple(
				"\\+DisableAttachMechanism|-XX:(VMOptionsFile|Flags)=|(^|[=\\s])@",
				text, G_REGEX_RAW, 0);
}

/* The counter's text begins with 1 if it can be attached to. */
static bool may_refuse(const struct host *host)
{
	static const char name[] = "sun.rt.jvmCapabilities";
	g_autoptr(GBytes) counters = read_counters(host);
	size_t size = 0;
	const char *bytes = counters ? g_bytes_get_data(counters, &size) : NULL;
	const char *at = bytes ? memmem(bytes, size, name, sizeof(name)) : NULL;

	if (!counters)
		return may_forbid(host, "cmdline") || may_forbid(host, "environ");
	while (at && at < bytes + size && !g_ascii_isdigit(*at))
		at++;
	return !at || at == bytes + size || *at == '0';
}

/* A zombie has no executable. */
static bool is_alive(const struct host *host)
{
	return host_runs(host, "");
}

static bool is_stopped(const struct host *host)
{
	g_autofree char *status = host_text(host, "status");

	return !status || strcasestr(status, "\nState:\tT");
}

/* The signal that starts the listener kills a JVM run with -Xrs, and makes some print. */
static bool takes_signal_quietly(const struct host *host)
{
	struct host now;

	host_open(&now, host->pid);
	host_close(&now);
	return now.caught_signals >> (SIGQUIT - 1) & 1 && has_thread(host, "Signal Dispatch") &&
	       !is_stopped(host) && !may_refuse(host);
}

static bool exists(int directory, const char *name)
{
	struct stat status;

	return !fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW);
}

static void start_listener(const struct host *host, const char *socket)
{
	g_autofree char *request = g_strdup_printf(".attach_pid%d", host->own_pid);
	AUTO_CLOSE int fd =
		openat(host->tmp, request, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
	int waited = 0;

	/* The JVM heeds only its own user's file, and in a container root is not ours. */
	if (fd >= 0 && !fchown(fd, host->user, -1) && host_signal(host, SIGQUIT))
		for (; waited < LISTENER_WAIT_MS && !exists(host->tmp, socket) && is_alive(host);
		     waited += LISTENER_POLL_MS)
			poll(NULL, 0, LISTENER_POLL_MS);
	/* One that gets to the signal later, and finds no file, prints all its threads. */
	if (waited < LISTENER_WAIT_MS)
		guarded_remove(host->tmp, request, fd);
}

/* Keeps the lines that the last snapshot lacked. */
static void keep_news(struct snapshots *snapshots, GBytes *map)
{
	g_autoptr(GHashTable) before = snapshots->entries;
	uint32_t file = attachment_add_file(snapshots->attachment, SIDE_PERF_MAP, clock_now());
	size_t size;
	const char *at = g_bytes_get_data(map, &size), *limit = at + size;

	snapshots->entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	for (const char *end; (end = memchr(at, '\n', limit - at)); at = end + 1) {
		char *line = g_strndup(at, end + 1 - at);

		if (!before || !g_hash_table_contains(before, line))
			attachment_append(snapshots->attachment, file, at, end + 1 - at);
		g_hash_table_add(snapshots->entries, line);
	}
}

static bool take_snapshot(struct snapshots *snapshots)
{
	/* The protocol's version, a command, and its three arguments. */
	static const char request[] = "1\0jcmd\0Compiler.perfmap\0\0";
	const struct host *host = snapshots->attachment->host;
	g_autofree char *name = g_strdup_printf("perf-%d.map", host->own_pid);
	AUTO_CLOSE int fd = guarded_connect(host->tmp, snapshots->socket, host);
	char reply[256];

	if (send(fd, request, sizeof(request), MSG_NOSIGNAL) != sizeof(request))
		return false;

	bool done = recv(fd, reply, sizeof(reply), MSG_WAITALL) > 0 && reply[0] == '0';
	AUTO_CLOSE int map = guarded_open(host->tmp, name, host->user);
	g_autoptr(GBytes) contents = guarded_read(map, MOST_SIDE_FILE_BYTES);

	guarded_remove(host->tmp, name, map);
	if (contents)
		keep_news(snapshots, contents);
	return done && map >= 0;
}

/* Takes snapshots until told to end, since the JVM may end first. */
static void follow(struct snapshots *snapshots)
{
	struct pollfd ending = { snapshots->attachment->ending, POLLIN };

	for (int pause = FIRST_PAUSE_MS;;) {
		bool is_last = poll(&ending, 1, pause);
		uint64_t began = clock_now();

		if (!take_snapshot(snapshots) || is_last)
			return;

		uint64_t earned = (clock_now() - began) * PAUSE_PER_COST / MILLISECOND;

		pause = MIN((uint64_t)attachment_next_pause(pause), MAX(earned, USUAL_PAUSE_MS));
	}
}

static const char *attach(struct attachment *attachment)
{
	const struct host *host = attachment->host;
	g_autofree char *socket = g_strdup_printf(".java_pid%d", host->own_pid);
	struct pollfd ending = { attachment->ending, POLLIN };
	int pause = FIRST_PAUSE_MS;

	/* A JVM that is still starting is not ready for the signal, but soon will be. */
	for (; !exists(host->tmp, socket) && !takes_signal_quietly(host); pause *= 2)
		if (pause > LONGEST_PAUSE_MS || poll(&ending, 1, pause))
			return "it may not accept attaching (-Xrs or -XX:+DisableAttachMechanism), was stopped, or ended too soon";

	bool is_for_us = !exists(host->tmp, socket);

	if (is_for_us)
		start_listener(host, socket);

	struct snapshots snapshots = { .attachment = attachment, .socket = socket };
	bool answers = take_snapshot(&snapshots);

	if (answers)
		follow(&snapshots);
	g_clear_pointer(&snapshots.entries, g_hash_table_unref);
	if (is_alive(host))
		return answers ? NULL
			       : "it did not write a perf map when asked, which needs OpenJDK 17 or later";
	/* A JVM that is killed leaves its socket behind. */
	if (is_for_us)
		unlinkat(host->tmp, socket, 0);
	return answers ? NULL : "it ended too soon";
}

static void explain(const struct jit_process *process, struct recording *recording)
{
	if (process->launched && !process->dump_path)
		note_add(
			recording, "jit",
			"A JVM ran without our agent, so its code has no lines, and its newest no names. --java-agent gives it both, unless it runs in a sandbox or writes a class archive.");
}

const struct runtime_collector jvm_collector = {
	.prepare = prepare,
	.attach = attach,
	.described_by = SIDE_BIT(SIDE_PERF_MAP) | SIDE_BIT(SIDE_JITDUMP),
	.explain = explain,
};
