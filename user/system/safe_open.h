/*
 * Files that a profiled program chose or wrote. It may be another user's, in a container, and
 * we may be root, so no link is followed out of its root and nothing but plain files is opened.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "system/host.h"

#define MOST_SIDE_FILE_BYTES (UINT64_C(1) << 30)

/* An O_PATH descriptor for a path as a process whose root is `root` sees it, or -1. */
int guarded_find(int root, const char *path);

/*
 * Opens a side file: one that is no link, has no other name, and is `owner`'s, or root's and
 * public.
 * Fails with ENOENT if there is none, and EPERM if there is one that is not to be trusted.
 */
int guarded_open(int directory, const char *name, uid_t owner);

/* Removes `name` if it is still the file that `fd` is open on. */
void guarded_remove(int directory, const char *name, int fd);

/* A copy of up to `most` bytes, which the writer cannot take away; NULL if there are none. */
GBytes *guarded_read(int fd, uint64_t most);

/* A connection to a socket, if it is that process's; else -1. Each use of it times out. */
int guarded_connect(int directory, const char *name, const struct host *host);
