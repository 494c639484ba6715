/* Asks each allocator for a different prime number of bytes, and frees all but valloc's. */
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <malloc.h>
#include <new>

#include "keep.h"

#define BY(name, call)             \
	SITE void *by_##name()     \
	{                          \
		return KEEP(call); \
	}

static const std::align_val_t wide{ 256 };

BY(malloc, malloc(101))
BY(calloc, calloc(103, 1))
BY(realloc, realloc(KEEP(nullptr), 107))
BY(reallocarray, reallocarray(KEEP(nullptr), 109, 1))
BY(aligned_alloc, aligned_alloc(64, 113))
BY(posix_memalign, ({
	   void *block;
	   posix_memalign(&block, 64, 127) ? nullptr : block;
   }))
BY(memalign, memalign(64, 131))
BY(valloc, valloc(137))
BY(aligned_new, operator new(139, wide))
BY(new, operator new(149))
BY(new_array, new char[151])
BY(nothrow_new, new (std::nothrow) char[157])

SITE bool fails_to_allocate()
{
	volatile size_t huge = SIZE_MAX / 4;
	void *block = KEEP(malloc(163));
	bool refused = !KEEP(malloc(huge)) && !KEEP(realloc(KEEP(block), huge)) &&
		       !KEEP(new (std::nothrow) char[huge]);

	try {
		KEEP(operator new(huge));
	} catch (const std::bad_alloc &) {
		return refused;
	}
	return false;
}

int main()
{
	void *blocks[] = { by_malloc(),	       by_calloc(),	    by_realloc(), by_reallocarray(),
			   by_aligned_alloc(), by_posix_memalign(), by_memalign() };
	void *aligned = by_aligned_new();

	by_valloc();
	for (void *block : blocks)
		free(block);
	operator delete(aligned, wide);
	operator delete(by_new(), 149);
	delete[](char *) by_new_array();
	delete[](char *) by_nothrow_new();
	puts(fails_to_allocate() && (uintptr_t)aligned % 256 == 0 ? "as expected" : "wrong");
	return 3;
}
