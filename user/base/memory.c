#include "base/memory.h"

#include <glib.h>
#include <limits.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	SMALL_HEAP = 1 << 20,
	LARGEST_IN_HEAP = 32 << 20, /* the most that glibc allows */
	MOST_ROOM = 3 << 29,
	USUAL_PADDING = 128 << 10,
	HUGE_PAGE = 2 << 20,
	LARGEST_KEPT = 4 << 20,
};

static bool keeps_freed;

static bool is_limited(int resource)
{
	struct rlimit limit;

	return getrlimit(resource, &limit) || limit.rlim_cur != RLIM_INFINITY;
}

/* The room is address space, and takes memory only as it is used. */
void memory_expect_much(void)
{
	long room = sysconf(_SC_PHYS_PAGES) / 8 * getpagesize();
	char *before = sbrk(0);

	if (is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA))
		return;
	mallopt(M_MMAP_THRESHOLD, LARGEST_IN_HEAP);
	mallopt(M_TRIM_THRESHOLD, INT_MAX);
	keeps_freed = true;

	/* The padding is for this one request, so that a refusal fails no other. */
	mallopt(M_TOP_PAD, room < MOST_ROOM ? (int)room : MOST_ROOM);
	void *volatile block = malloc(LARGEST_IN_HEAP / 2);
	mallopt(M_TOP_PAD, USUAL_PADDING);
	free(block);

	char *after = sbrk(0), *start = before + SMALL_HEAP - (uintptr_t)before % getpagesize();

	if (after > start)
		madvise(start, after - start, MADV_HUGEPAGE);
}

/* Large holes seldom fit what is asked for next. */
void *memory_grow(void *block, size_t size, size_t count, size_t item_size)
{
	if (!keeps_freed || size <= LARGEST_KEPT)
		return g_realloc_n(block, count, item_size);

	char *grown = g_malloc_n(count, item_size), *old = block;

	/* What follows the block is free, so it need not move. */
	if ((uintptr_t)grown - (uintptr_t)old < size + getpagesize()) {
		g_free(grown);
		return g_realloc_n(block, count, item_size);
	}
	for (size_t at = 0, part; at < size; at += part) {
		part = MIN(HUGE_PAGE - (uintptr_t)(old + at) % HUGE_PAGE, size - at);
		memcpy(grown + at, old + at, part);
		if (part == HUGE_PAGE)
			madvise(old + at, part, MADV_DONTNEED);
	}
	g_free(block);
	memory_freed(size);
	return grown;
}

void memory_freed(size_t size)
{
	if (keeps_freed && size > LARGEST_KEPT)
		malloc_trim(MOST_ROOM);
}
