/* System calls that are newer than Linux 4.18, done by other means where the kernel lacks them. */
#pragma once

#include <sys/types.h>

/* As pidfd_open: a descriptor that becomes readable when the process ends, or -1 with errno set. */
int process_watch(pid_t pid);

/* An O_PATH descriptor for a path that is resolved as if `root` were /, or -1 with errno set. */
int open_in_root(int root, const char *path);
