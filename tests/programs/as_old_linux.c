/* Runs a command with only the system calls of Linux 4.18. */
#include <unistd.h>

#include "as_old_linux.h"

int main(int count, char **words)
{
	if (count > 1 && become_old_linux())
		execvp(words[1], words + 1);
	return 127;
}
