/*
 * Asks a running HotSpot JVM for snapshots of its perf map, as `jcmd PID Compiler.perfmap` does.
 * Our agent would say more, but could never be unloaded.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/jit/attachment.h"
#include "system/file.h"
#include "system/safe_open.h"

enum { LISTENER_WAIT_MS = 3000, LISTENER_POLL_MS = 10, MOST_COUNTER_BYTES = 1 << 20 };

/* Code that is newer than the last snapshot has no names, so they go on for as long as they are
 * cheap. */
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
	if (fd >= 0 && !fchown(fd, host->user, -1) &&
	    !syscall(SYS_pidfd_send_signal, host->proc, SIGQUIT, NULL, 0))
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

/* It may end before we do. */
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

const char *jvm_attach(struct attachment *attachment)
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

	struct snapshots snapshots = { attachment, socket };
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
