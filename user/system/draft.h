/*
 * A file that appears whole or not at all. It has no name until it is published, so that not even
 * SIGKILL leaves it behind. Where the file system cannot do that, as NFS cannot, it has a temporary
 * name, which the usual fatal signals remove.
 */
#pragma once

#include <stdbool.h>

struct draft {
	char *temporary; /* its name so far, or NULL */
};

/* Begins one, mode 0600, in the directory of `path`. Returns its descriptor, or -1 with errno. */
int draft_open(struct draft *draft, const char *path);
/* Names it. Fails with errno set: EEXIST if the name is taken, unless it may `replace` that. */
bool draft_publish(struct draft *draft, int fd, const char *path, bool replace);
/* Removes it, unless it was published. The descriptor is the caller's to close. */
void draft_free(struct draft *draft);
