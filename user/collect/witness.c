#include "collect/witness.h"

#include <errno.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "system/file.h"

static pid_t witness;
static int channel = -1;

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

bool witness_start(void)
{
	int ends[2];

	if (witness > 0)
		return true;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return false;
	witness = fork();
	if (witness == 0)
		answer_questions(ends[1]);
	channel = ends[0];
	file_close(&ends[1]);
	return witness > 0;
}

/* The kernel signals a group's newest members first, so the witness has it before sepctl does. */
bool witness_saw(int signal)
{
	enum { PATIENCE_MS = 2000 }; /* someone may have stopped it */
	bool saw = false;

	if (send(channel, &signal, sizeof(signal), MSG_NOSIGNAL) < 0 ||
	    poll(&(struct pollfd){ .fd = channel, .events = POLLIN }, 1, PATIENCE_MS) != 1 ||
	    read(channel, &saw, 1) != 1)
		file_close(&channel);
	return saw;
}

void witness_stop(void)
{
	file_close(&channel);
	if (witness > 0 && !kill(witness, SIGKILL))
		waitpid(witness, NULL, 0);
	witness = 0;
}
