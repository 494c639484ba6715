#include "remote/ssh.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "system/file.h"
#include "system/rights.h"

/*
 * The user's login shell may be of any kind, so it is only asked to start sh. Shells disagree on
 * quotes, backslashes, newlines and "!" even within single quotes, so those travel as escapes.
 */
static char *command_for(const char *script)
{
	GString *command = g_string_new("exec sh -c 'eval \"$(printf %b \"$1\")\"' sh '");

	for (; *script; script++)
		if (g_ascii_isprint(*script) && !strchr("'\\!", *script))
			g_string_append_c(command, *script);
		else
			g_string_append_printf(command, "\\0%03o", (unsigned char)*script);
	return g_string_free(g_string_append_c(command, '\''), FALSE);
}

GPid ssh_start(const char *host, const char *script, int input, int output, GError **error)
{
	g_autofree char *command = command_for(script);
	/* Left to itself, ssh waits for ever on a host that has fallen silent. */
	const char *words[] = {
		"ssh",	 "-T", "-oServerAliveInterval=10", "-oConnectTimeout=60", "--", host,
		command, NULL
	};
	g_auto(GStrv) environment = rights_user_environment(g_get_environ());
	GSpawnFlags flags = G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD |
			    (input == STREAM_OURS ? G_SPAWN_CHILD_INHERITS_STDIN : 0) |
			    (output == STREAM_NONE ? G_SPAWN_STDOUT_TO_DEV_NULL : 0);
	GPid ssh;

	return g_spawn_async_with_fds(NULL, (char **)words, environment, flags, rights_drop, NULL,
				      &ssh, MAX(input, -1), MAX(output, -1), -1, error)
		       ? ssh
		       : 0;
}

GPid ssh_start_talking(const char *host, const char *script, int *line, GError **error)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return fail_errno(error, "cannot run ssh");

	GPid ssh = ssh_start(host, script, ends[1], ends[1], error);

	close(ends[1]);
	if (!ssh)
		file_close(&ends[0]);
	*line = ends[0];
	return ssh;
}

int ssh_wait(GPid ssh)
{
	int status = 0;

	if (!ssh || TEMP_FAILURE_RETRY(waitpid(ssh, &status, 0)) < 0 || !WIFEXITED(status))
		return SSH_LOST;
	return WEXITSTATUS(status);
}

int ssh_run(const char *host, const char *script, int input, int output, GError **error)
{
	return ssh_wait(ssh_start(host, script, input, output, error));
}
