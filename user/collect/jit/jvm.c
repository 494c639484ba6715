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
#include "base/file.h"
#include "collect/jit/attachment.h"
#include "collect/jit/guarded.h"

enum { LISTENER_WAIT_MS = 3000, LISTENER_POLL_MS = 10 };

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

static bool mentions(const struct host *host, const char *file, const char *option)
{
	g_autofree char *text = host_text(host, file);

	return !text || strstr(text, option);
}

/* The signal that starts the listener kills a JVM run with -Xrs, and makes some print. */
static bool takes_signal_quietly(const struct host *host)
{
	struct host now;

	host_open(&now, host->pid);
	host_close(&now);
	return now.caught_signals >> (SIGQUIT - 1) & 1 && has_thread(host, "Signal Dispatch") &&
	       !mentions(host, "cmdline", "+DisableAttachMechanism") &&
	       !mentions(host, "environ", "+DisableAttachMechanism");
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

	/* The JVM heeds only its own user's file, and in a container root is not ours. */
	if (fd >= 0 && !fchown(fd, host->user, -1) &&
	    !syscall(SYS_pidfd_send_signal, host->proc, SIGQUIT, NULL, 0))
		for (int ms = 0; ms < LISTENER_WAIT_MS && !exists(host->tmp, socket);
		     ms += LISTENER_POLL_MS)
			poll(NULL, 0, LISTENER_POLL_MS);
	guarded_remove(host->tmp, request, fd);
}

static bool take_snapshot(struct attachment *attachment, const char *socket)
{
	/* The protocol's version, a command, and its three arguments. */
	static const char request[] = "1\0jcmd\0Compiler.perfmap\0\0";
	const struct host *host = attachment->host;
	g_autofree char *name = g_strdup_printf("perf-%d.map", host->own_pid);
	AUTO_CLOSE int fd = guarded_connect(host->tmp, socket, host->pid);
	char reply[256];

	if (send(fd, request, sizeof(request), MSG_NOSIGNAL) != sizeof(request))
		return false;

	bool done = recv(fd, reply, sizeof(reply), MSG_WAITALL) > 0 && reply[0] == '0';
	AUTO_CLOSE int map = guarded_open(host->tmp, name, host->user);
	g_autoptr(GBytes) contents = guarded_read(map, MOST_SIDE_FILE_BYTES);

	guarded_remove(host->tmp, name, map);
	attachment_keep(attachment, SIDE_PERF_MAP, contents, clock_now());
	return done && map >= 0;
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
			return "it does not accept attaching (-Xrs or -XX:+DisableAttachMechanism), or ended too soon";
	if (!exists(host->tmp, socket))
		start_listener(host, socket);
	if (!take_snapshot(attachment, socket))
		return "it did not write a perf map when asked, which needs OpenJDK 17 or later";
	/* It may end before we do. */
	for (pause = FIRST_PAUSE_MS;; pause = attachment_next_pause(pause)) {
		bool is_last = poll(&ending, 1, pause);

		if (!take_snapshot(attachment, socket) || is_last)
			return NULL;
	}
}
