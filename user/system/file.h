/* Descriptors, small system files, and mappings of files that someone may cut short. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>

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

/* Reads exactly `size` bytes from an offset, or fails with errno set. */
bool file_read_at(int fd, void *bytes, size_t size, uint64_t offset);

/*
 * Opens for reading a path that came from untrusted data; -1 with errno set unless it is a
 * regular file. Opening a FIFO would hang, and opening a device can set it going.
 */
int file_open_regular(const char *path);
/* The same for an O_PATH descriptor, which keeps the file from being swapped after the check. */
int file_reopen_regular(int handle);

/* Lifts the limit on open files until the end of the scope: a recording may name thousands. */
#define MANY_FILES                                                                  \
	__attribute__((cleanup(file_limit_restore), unused)) struct rlimit limit_ = \
		file_limit_raise()
struct rlimit file_limit_raise(void);
void file_limit_restore(const struct rlimit *before);

enum { FILE_MAP_PAGE = 4096 };

/* Zeroed pages that cost nothing until they are touched, for munmap to free; or NULL. */
uint8_t *file_map_reserve(size_t size);

/*
 * Maps `size` bytes from an offset over memory of the caller's, which begins a page and has one to
 * spare, and returns where the first of them is; or NULL. From the first call on, reading a page
 * that any mapped file has lost gives zeros instead of SIGBUS, so check the file afterwards.
 */
uint8_t *file_map_over(void *memory, int fd, uint64_t offset, size_t size);
