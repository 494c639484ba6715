#include "bench/server.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/launch.h"
#include "collect/procfs.h"
#include "system/file.h"
#include "system/rights.h"

#define TIME_TO_END (5 * SECOND)

static void prepare(void *plan)
{
	setpgid(0, 0);
	if (((const struct plan *)plan)->as_root)
		rights_raise();
	else
		rights_drop(NULL);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
}

pid_t server_start(char **words, const struct plan *plan, const int streams[3], GError **error)
{
	g_auto(GStrv) environment = launch_environment(plan);
	GPid server = 0;

	g_spawn_async_with_fds(NULL, words, environment,
			       G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH_FROM_ENVP, prepare,
			       (void *)plan, &server, streams[0], streams[1], streams[2], error);
	return server;
}

/* Adds each listening socket's name, as a descriptor's link has it. */
static void list_listening(pid_t server, GHashTable *sockets)
{
	static const char *const tables[] = { "tcp", "tcp6", "udp", "udp6", "unix" };
	/* The inode of a TCP socket that listens, a UDP one that is bound, or a Unix one that
	 * accepts. */
	g_autoptr(GRegex) row = g_regex_new(
		"^ *\\w+: (?:\\S+ \\S+ (?:0A|07)(?: +\\S+){5}|\\w+ \\w+ 00010000 \\w+ \\w+) +([0-9]+)",
		G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
		g_autofree char *text = file_text("/proc/%d/net/%s", server, tables[i]);
		g_autoptr(GMatchInfo) match = NULL;

		for (g_regex_match(row, text ?: "", 0, &match); g_match_info_matches(match);
		     g_match_info_next(match, NULL))
			g_hash_table_add(sockets, g_match_info_expand_references(
							  match, "socket:[\\1]", NULL));
	}
}

static bool holds_any(uint32_t pid, GHashTable *sockets)
{
	g_autofree char *directory = g_strdup_printf("/proc/%u/fd", pid);
	g_autoptr(GDir) descriptors = g_dir_open(directory, 0, NULL);

	for (const char *name; descriptors && (name = g_dir_read_name(descriptors));) {
		g_autofree char *path = g_build_filename(directory, name, NULL);
		g_autofree char *target = g_file_read_link(path, NULL);

		if (target && g_hash_table_contains(sockets, target))
			return true;
	}
	return false;
}

bool server_listens(pid_t server)
{
	g_autoptr(GHashTable) sockets =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	pid_list family = { 0 };
	bool listens = false;

	list_listening(server, sockets);
	array_push(&family, server);
	procfs_add_descendants(&family);
	for_each(pid, &family)
		listens = listens || holds_any(*pid, sockets);
	array_free(&family);
	return listens;
}

/* It is not reaped, so that its number cannot pass to another group. */
bool server_has_ended(pid_t server, int *status)
{
	siginfo_t end = { 0 };

	waitid(P_PID, server, &end, WEXITED | WNOHANG | WNOWAIT);
	*status = end.si_status + (end.si_code == CLD_EXITED ? 0 : 128);
	return end.si_pid;
}

static bool any_lives(const pid_list *pids)
{
	struct task_status status;

	for_each(pid, pids)
		if (procfs_read_status(*pid, 0, &status) && status.state != 'Z')
			return true;
	return false;
}

void server_stop(pid_t server)
{
	pid_list family = { 0 };

	array_push(&family, server);
	procfs_add_descendants(&family);
	kill(-server, SIGTERM);
	/* The next one needs its port. */
	for (uint64_t end = clock_now() + TIME_TO_END; any_lives(&family) && clock_now() < end;)
		g_usleep(2000);
	kill(-server, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(server, NULL, 0));
	array_free(&family);
}
