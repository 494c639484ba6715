/* In small pages, faulting fresh memory in costs about as much as the work that fills it. */
#pragma once

#include <stddef.h>

/*
 * From now on the main thread's malloc takes huge pages, and keeps what is freed. Without this,
 * reports on the perf.data of Python or javac take 20% longer. Only for commands that read
 * recordings and exit: never in a process that has sampling still to do.
 */
void memory_expect_much(void);

/* g_realloc_n for a block of `size` bytes that grows. A large one is never held twice. */
void *memory_grow(void *block, size_t size, size_t count, size_t item_size);

/* Call after freeing this many bytes. If it is very many, what is free is not kept after all. */
void memory_freed(size_t size);
