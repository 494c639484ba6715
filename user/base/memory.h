/* In small pages, faulting fresh memory in costs about as much as the work that fills it. */
#pragma once

#include <stddef.h>

/* For memory that is about to be filled. */
void memory_prefer_huge_pages(void *memory, size_t size);

/*
 * Does the same for malloc from now on, which also keeps what is freed for reuse. Call it before
 * building large tables, and not in a collector that has sampling still to do. A small heap stays
 * in small pages.
 */
void memory_expect_much(void);
