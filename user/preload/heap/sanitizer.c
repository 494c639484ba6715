// SPDX-License-Identifier: MIT
/*
 * A sanitizer judges a call by its caller and its kind, so nothing may stand between the program
 * and its allocator. It offers to report each block instead.
 */
#include "preload/heap/library.h"

bool sanitized;

/* The thread's own countdown stays 0, so that the library's malloc counts nothing. */
static void allocated(void *block, size_t size)
{
	if (!enter())
		return;
	self.countdown = self.sanitizer_countdown;
	if (!skips_allocation(size))
		track_allocation(block, size);
	self.sanitizer_countdown = self.countdown;
	self.countdown = 0;
	self.busy = false;
}

static void freed(void *block)
{
	if (!enter())
		return;
	self.countdown = self.sanitizer_countdown;
	track_free(block);
	self.countdown = 0;
	self.busy = false;
}

void sanitizer_listen(int (*install)(void *on_malloc, void *on_free))
{
	sanitized = true;
	install(allocated, freed);
}

void sanitizer_start(void)
{
	if (!first_symbol(SANITIZER_HOOKS) || !first_symbol(SANITIZER_SIZE))
		return;
	sanitizer_listen(first_symbol(SANITIZER_HOOKS));
	/* ASan's library refuses to start unless it is the first that has a name. */
	symbols_unlist_library();
}
