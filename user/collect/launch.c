#include "collect/launch.h"

#include <errno.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/rights.h"

static char **plain_environment(const struct plan *plan)
{
	return plan->as_root && geteuid() == 0 ? g_get_environ()
					       : rights_user_environment(g_get_environ());
}

char *launch_find_program(const struct plan *plan, const char *name)
{
	if (strchr(name, '/'))
		return g_find_program_in_path(name);

	g_auto(GStrv) environment = plain_environment(plan);
	g_auto(GStrv) directories =
		g_strsplit(g_environ_getenv(environment, "PATH") ?: "/bin:/usr/bin", ":", -1);
	char *found = NULL;

	for (char **directory = directories; !found && *directory; directory++) {
		g_autofree char *path =
			g_build_filename(**directory ? *directory : ".", name, NULL);

		found = g_find_program_in_path(path);
	}
	return found;
}

/* A shell sets `_` to the program that it runs, which was sepctl or sudo. */
char **launch_environment(const struct plan *plan)
{
	char **environment = plain_environment(plan);
	const char *run = basename(g_environ_getenv(environment, "_") ?: "");

	if (!plan->command || (strcmp(run, program_invocation_short_name) && strcmp(run, "sudo")))
		return environment;

	const char *name = plan->command[0];
	g_autofree char *found = strchr(name, '/') ? NULL : launch_find_program(plan, name);

	return g_environ_setenv(environment, "_", found ?: name, TRUE);
}

static _Noreturn void become_command(int channel, const struct plan *plan, char **environment,
				     const struct inheritance *inheritance)
{
	char go;

	if (!plan->as_root)
		rights_drop(NULL);
	else
		rights_raise();
	if (plan->command_output_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	for (int fd = 0; plan->command_streams && fd <= STDERR_FILENO; fd++)
		dup2(plan->command_streams[fd], fd);
	file_limit_restore(&inheritance->open_files);
	if (TEMP_FAILURE_RETRY(read(channel, &go, 1)) != 1)
		_exit(ERROR_FAILED);
	sigprocmask(SIG_SETMASK, &inheritance->signal_mask, NULL);
	/* execvpe would search our PATH. */
	environ = environment;
	execvp(plan->command[0], plan->command);
	file_write(channel, &errno, sizeof(errno));
	_exit(ERROR_FAILED);
}

bool launch_hold(struct launch *launch, const struct plan *plan, char **environment,
		 const struct inheritance *inheritance, GError **error)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return fail_errno(error, "cannot start %s", plan->command[0]);

	AUTO_CLOSE int theirs = ends[1];
	pid_t pid = fork();

	*launch = (struct launch){ MAX(pid, 0), ends[0] };
	if (pid == 0) {
		close(ends[0]);
		become_command(theirs, plan, environment, inheritance);
	}
	return pid > 0 || fail_errno(error, "cannot start %s", plan->command[0]);
}

bool launch_release(struct launch *launch, const struct plan *plan, GError **error)
{
	int cause = 0;

	if (send(launch->channel, "", 1, MSG_NOSIGNAL) != 1 ||
	    TEMP_FAILURE_RETRY(read(launch->channel, &cause, sizeof(cause))) < 0)
		cause = errno;
	file_close(&launch->channel);
	errno = cause;
	return !cause || fail_errno(error, "cannot run %s", plan->command[0]);
}

int launch_shell_status(int wait_status)
{
	return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

bool launch_reap(struct launch *launch, bool wait)
{
	int status = 0;

	if (!launch->pid)
		return true;
	/* Shutting it down reaches the child even if a helper process has inherited our end. */
	shutdown(launch->channel, SHUT_RDWR);
	file_close(&launch->channel);
	if (!TEMP_FAILURE_RETRY(waitpid(launch->pid, &status, wait ? 0 : WNOHANG)))
		return false;
	launch->pid = 0;
	launch->status = launch_shell_status(status);
	return true;
}

int launch_take_over_process(struct inheritance *inheritance)
{
	static const int handled[] = { SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGPIPE, SIGXFSZ };
	struct sigaction hang_up;
	sigset_t signals;

	inheritance->open_files = file_limit_raise();
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	for (size_t i = 0; i < G_N_ELEMENTS(handled); i++)
		sigaddset(&signals, handled[i]);
	/* What nohup turned off stays off. SIGINT does not: a script's background job must stop. */
	if (sigaction(SIGHUP, NULL, &hang_up) || hang_up.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, &inheritance->signal_mask);
	return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

void launch_hand_back_process(const struct inheritance *inheritance)
{
	file_limit_restore(&inheritance->open_files);
	sigprocmask(SIG_SETMASK, &inheritance->signal_mask, NULL);
}

bool launch_take_signals(const struct launch *launch, int signals)
{
	struct signalfd_siginfo signal;
	bool interrupted = false;

	while (read(signals, &signal, sizeof(signal)) == sizeof(signal)) {
		if (signal.ssi_signo == SIGCHLD || signal.ssi_signo == SIGPIPE ||
		    signal.ssi_signo == SIGXFSZ)
			continue;
		interrupted = true;
		/* The terminal signals the whole foreground group by itself. */
		if (launch->pid && signal.ssi_code != SI_KERNEL)
			kill(launch->pid, (int)signal.ssi_signo);
	}
	return interrupted;
}
