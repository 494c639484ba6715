/*
 * mover CHILDREN BEFORE AFTER WHERE: each child in turn works for BEFORE seconds, changes to a
 * user, or to the cgroup whose cgroup.procs is given, and works for AFTER seconds.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

SPINNER(before)
SPINNER(after)

int main(int argc, char **argv)
{
	int status = 0;

	for (int i = 0; i < atoi(argv[1]) && !status; i++) {
		if (fork()) {
			wait(&status);
			continue;
		}
		before(atof(argv[2]));
		if (*argv[4] == '/' ? write(open(argv[4], O_WRONLY), "0", 1) != 1
				    : seteuid(atoi(argv[4])))
			_exit(1);
		after(atof(argv[3]));
		_exit(0);
	}
	return !!status;
}
