#include "base/memory.h"

#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	HUGE_PAGE = 2 << 20,
	SMALL_HEAP = 1 << 20,
	LARGEST_IN_HEAP = 32 << 20, /* the most that glibc allows */
	HEAP_ROOM = 256 << 20,
	USUAL_PADDING = 128 << 10,
};

void memory_prefer_huge_pages(void *memory, size_t size)
{
	size_t skipped = -(uintptr_t)memory % HUGE_PAGE;

	if (size >= skipped + HUGE_PAGE)
		madvise((char *)memory + skipped, (size - skipped) / HUGE_PAGE * HUGE_PAGE,
			MADV_HUGEPAGE);
}

static void widen_heap(void)
{
	char *before = sbrk(0);

	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, LARGEST_IN_HEAP);
	mallopt(M_TRIM_THRESHOLD, 2 * HEAP_ROOM);

	/* The padding is for this one request, so that a limit on address space fails no other. */
	mallopt(M_TOP_PAD, HEAP_ROOM);
	void *volatile block = malloc(LARGEST_IN_HEAP / 2);
	mallopt(M_TOP_PAD, USUAL_PADDING);
	free(block);

	char *after = sbrk(0);

	if (after - before > SMALL_HEAP)
		memory_prefer_huge_pages(before + SMALL_HEAP, after - before - SMALL_HEAP);
}

void memory_expect_much(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, widen_heap);
}
