/*
 * "threads": prints the tid of one of two busy threads, which stops at the end of its input.
 * "server": its children write roles over their arguments, as PostgreSQL's do.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

SPINNER(chosen)
SPINNER(other)

static void *run_chosen(void *unused)
{
	printf("%ld\n", syscall(SYS_gettid));
	fflush(stdout);
	while (getchar() != EOF) {
		chosen(0.1);
		if (!fork()) {
			other(0.02);
			_exit(0);
		}
		wait(NULL);
	}
	return NULL;
}

/* Each argument from the second on is a title, and they all make room for it. */
static void serve(int argc, char **argv)
{
	size_t room = strchr(argv[argc - 1], '\0') - argv[0];

	for (int i = 2; i < argc; i++) {
		if (fork())
			continue;

		char title[256];

		snprintf(title, sizeof(title), "%s", argv[i]);
		other(0.002);
		strncpy(argv[0], title, room);
		chosen(0.1);
		/* Titles are read from outside, a little later. */
		getchar();
		_exit(0);
	}
	while (wait(NULL) > 0)
		;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (!strcmp(argv[1], "server")) {
		serve(argc, argv);
		return 0;
	}
	pthread_create(&thread, NULL, run_chosen, NULL);
	other(1000);
	return 0;
}
