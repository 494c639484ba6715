#include "collect/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collect/procfs.h"
#include "system/file.h"
#include "system/rights.h"

/*
 * Nothing in a signal says whether it was sent to sepctl's process group or to sepctl alone. So an
 * idle child, the witness, waits in the group with signals blocked.
 */
static pid_t witness;
static int to_witness = -1;

/* `pkill sepctl`, with or without -f, must not look like a signal to the group. */
static void change_name(void)
{
	g_autofree char *words = NULL;
	size_t size;

	prctl(PR_SET_NAME, "sep-witness");
	if (g_file_get_contents("/proc/self/cmdline", &words, &size, NULL))
		strncpy(program_invocation_name, "sep-witness", size - 1);
}

static _Noreturn void answer_questions(int questions)
{
	int number;

	dup2(questions, 0);
	closefrom(1);
	change_name();
	while (read(0, &number, sizeof(number)) == sizeof(number)) {
		sigset_t just;

		sigemptyset(&just);
		sigaddset(&just, number);
		file_write(0, &(bool){ sigtimedwait(&just, NULL, &(struct timespec){ 0 }) > 0 }, 1);
	}
	_exit(0);
}

/* Call with signals blocked. Fails with errno set. Does nothing if there is one already. */
static bool witness_start(void)
{
	int ends[2];

	if (witness > 0)
		return true;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return false;
	witness = fork();
	if (witness == 0)
		answer_questions(ends[1]);
	to_witness = ends[0];
	file_close(&ends[1]);
	return witness > 0;
}

/*
 * Whether the witness got this signal too. Ask once for each that arrives, since it then forgets.
 * The kernel signals a group's newest members first, so the witness has it before sepctl does.
 */
static bool witness_saw(int signal)
{
	enum { PATIENCE_MS = 2000 }; /* someone may have stopped it */
	bool saw = false;

	if (send(to_witness, &signal, sizeof(signal), MSG_NOSIGNAL) < 0 ||
	    poll(&(struct pollfd){ .fd = to_witness, .events = POLLIN }, 1, PATIENCE_MS) != 1 ||
	    read(to_witness, &saw, 1) != 1)
		file_close(&to_witness);
	return saw;
}

static void witness_stop(void)
{
	file_close(&to_witness);
	if (witness > 0 && !kill(witness, SIGKILL))
		waitpid(witness, NULL, 0);
	witness = 0;
}

static bool children_were_ignored;

void launch_init(void)
{
	children_were_ignored = signal(SIGCHLD, SIG_DFL) == SIG_IGN;
}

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
	if (children_were_ignored)
		signal(SIGCHLD, SIG_IGN);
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
	static bool warned;
	int ends[2];

	if (!warned && !plan->as_root && rights_user() != geteuid() && environment_is_lost())
		say("the command has sudo's environment, since no process of sudo's that holds yours was found; give what it needs as `sudo NAME=value sepctl`");
	warned = true;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return fail_errno(error, "cannot start %s", plan->command[0]);

	AUTO_CLOSE int theirs = ends[1];
	pid_t pid = fork();

	*launch =
		(struct launch){ .pid = MAX(pid, 0), .first_pid = MAX(pid, 0), .channel = ends[0] };
	if (pid == 0) {
		close(ends[0]);
		become_command(theirs, plan, environment, inheritance);
	}
	return (pid > 0 && witness_start()) ||
	       fail_errno(error, "cannot start %s", plan->command[0]);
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

/* Takes a signal that is usually blocked. */
static void take_signal(int number)
{
	sigset_t just, before;

	sigemptyset(&just);
	sigaddset(&just, number);
	raise(number);
	pthread_sigmask(SIG_UNBLOCK, &just, &before);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void launch_die_by(int number)
{
	prctl(PR_SET_DUMPABLE, 0);
	signal(number, SIG_DFL);
	take_signal(number);
	/* The first process of a container cannot kill itself. */
	_exit(128 + number);
}

static bool is_foreground_job(void)
{
	AUTO_CLOSE int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	return terminal >= 0 && tcgetpgrp(terminal) == getpgrp();
}

/*
 * A shell takes the terminal back only when its own child stops. Whoever else stops the command
 * alone will continue it alone, so then sepctl goes on.
 */
static void stop_with_command(struct launch *launch)
{
	if (!launch->stopped_by || !(launch->asked_to_stop || is_foreground_job()))
		return;
	take_signal(launch->stopped_by);
	launch->stopped_by = 0;
	launch->asked_to_stop = false;
}

bool launch_reap(struct launch *launch, bool wait)
{
	int status = 0, options = wait ? 0 : WNOHANG | WUNTRACED | WCONTINUED;

	if (!launch->pid)
		return true;
	/* Shutting it down reaches the child even if a helper process has inherited our end. */
	shutdown(launch->channel, SHUT_RDWR);
	file_close(&launch->channel);
	while (TEMP_FAILURE_RETRY(waitpid(launch->pid, &status, options))) {
		launch->stopped_by = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
		if (WIFSTOPPED(status) || WIFCONTINUED(status))
			continue;
		*launch = (struct launch){ .first_pid = launch->pid,
					   .channel = -1,
					   .status = launch_shell_status(status),
					   .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
					   .ended = true };
		return true;
	}
	stop_with_command(launch);
	return false;
}

int launch_take_over_process(struct inheritance *inheritance)
{
	static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS };
	sigset_t signals;

	inheritance->open_files = file_limit_raise();
	sigfillset(&signals);
	for (size_t i = 0; i < G_N_ELEMENTS(faults); i++)
		sigdelset(&signals, faults[i]);
	sigprocmask(SIG_BLOCK, &signals, &inheritance->signal_mask);
	return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

void launch_hand_back_process(const struct inheritance *inheritance)
{
	witness_stop();
	file_limit_restore(&inheritance->open_files);
	sigprocmask(SIG_SETMASK, &inheritance->signal_mask, NULL);
}

static bool is_stop(int number)
{
	return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* A failed write raises SIGPIPE or SIGXFSZ as if we had sent it ourselves. */
static bool is_about_us(const struct signalfd_siginfo *signal)
{
	return signal->ssi_signo == SIGCHLD || signal->ssi_pid == (uint32_t)getpid() ||
	       (signal->ssi_signo == SIGXCPU && signal->ssi_code == SI_KERNEL);
}

static bool is_from_command(const struct launch *launch, const struct signalfd_siginfo *signal)
{
	struct task_status sender = { .parent = signal->ssi_pid };

	while (sender.parent > 1 && sender.parent != (uint32_t)launch->first_pid)
		if (!procfs_read_status(sender.parent, 0, &sender))
			return false;
	return sender.parent > 1;
}

static void pass_on(const struct launch *launch, const struct signalfd_siginfo *signal,
		    bool went_to_group)
{
	int number = (int)signal->ssi_signo;
	bool held = launch->channel >= 0; /* so it may be younger than the signal */

	if (signal->ssi_code == SI_QUEUE)
		sigqueue(launch->pid, number,
			 (union sigval){ .sival_ptr = (void *)signal->ssi_ptr });
	else if (held || !went_to_group)
		kill(launch->pid, number);
	else /* It may have made a group of its own, as `timeout` does. */
		kill(-launch->pid, number);
}

static bool says_to_end(const struct launch *launch, int number)
{
	struct sigaction action;

	/* Even if ignored, as SIGINT is by a script's background job. What nohup did holds. */
	if (number == SIGINT || number == SIGTERM || number == SIGQUIT)
		return true;
	if (sigaction(number, NULL, &action) || action.sa_handler == SIG_IGN)
		return false;
	if (launch->pid || launch->ended)
		return number == SIGHUP;
	return !is_stop(number) && number != SIGCONT && number != SIGWINCH && number != SIGURG;
}

int launch_take_signals(struct launch *launch, int signals)
{
	struct signalfd_siginfo signal;
	int ending = 0;

	while (read(signals, &signal, sizeof(signal)) == sizeof(signal)) {
		int number = (int)signal.ssi_signo;

		if (is_about_us(&signal))
			continue;

		bool went_to_group = launch->pid && witness_saw(number);

		if (is_stop(number) || number == SIGCONT)
			launch->asked_to_stop = is_stop(number);
		if (is_from_command(launch, &signal))
			continue;
		if (says_to_end(launch, number))
			ending = number;
		if (launch->pid)
			pass_on(launch, &signal, went_to_group);
		else if (is_stop(number))
			take_signal(number);
	}
	if (launch->ended && !launch->signal)
		launch->signal = ending;
	return ending;
}
