/*
 * Inflated debug sections, kept in the user's cache under a hash of their compressed bytes. Most
 * recordings sample libc and the same few runtimes. Without it, naming half a second of Python
 * takes 52 ms instead of 34, and a report by line on its perf.data 28% longer.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct section_key {
	char name[33]; /* "" for a section too small or too large to be worth keeping */
	size_t size; /* inflated */
};

struct section_key section_cache_key(const void *packed, size_t packed_size, size_t size);

/* Maps a sound copy over zeroed memory as file_map_over does. Otherwise the memory stays zeroed. */
bool section_cache_load(const struct section_key *key, void *memory);

/* Displaces the least recently used copies. Does nothing where the disk is nearly full. */
void section_cache_store(const struct section_key *key, const void *bytes);
