#include "cli/ending.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "collect/launch.h"
#include "show/text/terminal.h"
#include "system/progress.h"

static struct {
	bool followed;
	int status, signal;
} command;

void ending_follow(int status, int number)
{
	command.followed = true;
	command.status = status;
	command.signal = number;
	signal(SIGPIPE, SIG_IGN);
}

bool ending_reader_has_gone(int fd)
{
	struct pollfd pipe = { .fd = fd };
	int saved = errno;

	poll(&pipe, 1, 0);
	errno = saved;
	return pipe.revents & (POLLERR | POLLHUP);
}

int ending_finish(int status, GError *error)
{
	progress_end();
	if (error)
		status = error->domain == SEP_ERROR ? error->code : ERROR_FAILED;
	if (!terminal_finish() && !error &&
	    !(command.followed && ending_reader_has_gone(STDOUT_FILENO))) {
		error_set_from_errno(&error, "cannot write the output");
		status = command.status ?: ERROR_FAILED;
	}
	if (error)
		say("%s", error->message);
	g_clear_error(&error);
	if (command.signal)
		launch_die_by(command.signal);
	return status;
}
