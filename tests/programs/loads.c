/* loads KIND SECONDS: uses about that much CPU time, in one of the ways that are hard to total. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

SPINNER(spin)

static void in_kernel(double seconds)
{
	static char buffer[1 << 20];
	int zero = open("/dev/zero", O_RDONLY);

	for (double end = thread_seconds() + seconds; thread_seconds() < end;)
		if (read(zero, buffer, sizeof(buffer)) < 0)
			exit(1);
}

static void short_processes(double seconds)
{
	const double each = 0.0005;

	for (int i = 0; i < seconds / each; i++) {
		if (!fork()) {
			spin(each / 2);
			_exit(0);
		}
		wait(NULL);
	}
}

/* Nobody waits for the child, so its time is in no parent's account. */
static void unawaited(double seconds)
{
	signal(SIGCHLD, SIG_IGN);
	if (!fork()) {
		spin(seconds);
		_exit(0);
	}
	wait(NULL);
}

static void ping_pong(double seconds)
{
	int there[2], back[2];
	char ball = 0;

	if (pipe(there) || pipe(back))
		exit(1);
	if (!fork()) {
		close(there[1]);
		while (read(there[0], &ball, 1) == 1 && write(back[1], &ball, 1) == 1)
			;
		_exit(0);
	}
	for (double end = thread_seconds() + seconds / 2; thread_seconds() < end;)
		for (int i = 0; i < 100; i++)
			if (write(there[1], &ball, 1) != 1 || read(back[0], &ball, 1) != 1)
				exit(1);
	close(there[1]);
	wait(NULL);
}

static void naps(double seconds)
{
	for (double end = thread_seconds() + seconds; thread_seconds() < end; usleep(300))
		spin(0.0002);
}

int main(int count, char **arguments)
{
	static const struct {
		const char *name;
		void (*run)(double seconds);
	} kinds[] = { { "spin", spin },
		      { "kernel", in_kernel },
		      { "short", short_processes },
		      { "unawaited", unawaited },
		      { "ping-pong", ping_pong },
		      { "naps", naps } };

	for (int at = 1; at + 1 < count; at += 2)
		for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
			if (!strcmp(arguments[at], kinds[i].name))
				kinds[i].run(atof(arguments[at + 1]));
	return 0;
}
