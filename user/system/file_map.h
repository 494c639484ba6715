/* Mapping files that someone may cut short meanwhile. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { FILE_MAP_PAGE = 4096 };

/* Zeroed pages that cost nothing until they are touched, for munmap to free; or NULL. */
uint8_t *file_map_reserve(size_t size);

/*
 * Maps `size` bytes from an offset over memory of the caller's, which begins a page and has one to
 * spare, and returns where the first of them is; or NULL. From the first call on, reading a page
 * that any mapped file has lost gives zeros instead of SIGBUS, so check the file afterwards.
 */
uint8_t *file_map_over(void *memory, int fd, uint64_t offset, size_t size);
