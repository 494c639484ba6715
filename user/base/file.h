/* Descriptors and small system files. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* AUTO_CLOSE int fd = open(...); closes at the end of the scope. */
#define AUTO_CLOSE __attribute__((cleanup(file_close)))

/* Closes *fd unless it is negative, and sets it to -1. Preserves errno. */
void file_close(int *fd);

/* Writes everything, or fails with errno set. */
bool file_write(int fd, const void *bytes, size_t size);

/* The contents of a /proc or /sys file without trailing space, or NULL. The caller frees it. */
char *file_text(const char *path_format, ...) G_GNUC_PRINTF(1, 2);

/* The number in such a file, or `otherwise`. */
int64_t file_number(const char *path, int64_t otherwise);
