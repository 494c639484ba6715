/*
 * Whoever built a program chose the paths of its sources, and whoever owns a symbolic link chose
 * where it leads. Neither may have us show, or copy, a file that they could not read themselves.
 */
#pragma once

#include <sys/types.h>

/* An author whom nothing is kept from, and one who can read only what everybody can. */
#define AUTHOR_TRUSTED ((uid_t)0)
#define AUTHOR_UNKNOWN ((uid_t)-1)

/* Who can have written an open file. */
uid_t author_of_file(int fd);
/* The author of what was made from the work of two. */
uid_t author_of_both(uid_t first, uid_t second);

/* As file_open_regular, but it fails with EPERM where such a user could not have done the same. */
int source_open(const char *path, uid_t author);
