// SPDX-License-Identifier: MIT
/*
 * An allocator inside the executable is called without the dynamic linker, so its functions get a
 * jump to hook_entry. sepctl, which can read symbols and instructions, says where and how.
 */
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "preload/heap/library.h"

enum { JUMP_REACH = 1 << 30, SEARCH_STEP = 1 << 16 };

struct stub {
	uint8_t original[DETOUR_CODE_BYTES];
	/* push $number; jmp *entry(%rip) */
	struct __attribute__((packed)) {
		uint8_t push;
		uint32_t number;
		uint8_t jump[6];
		void (*entry)(void);
	} way_in;
};

struct hook hooks[2 * HEAP_MOST_HOOKS];
static unsigned hook_count;

/* Below the file, since the program's break grows above it. */
static struct stub *map_near(uintptr_t address, size_t size)
{
	for (uintptr_t below = SEARCH_STEP; below < JUMP_REACH && below < address;
	     below += SEARCH_STEP) {
		void *pages = map_pages((address - below) & -PAGE, size,
					MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

		if (pages)
			return pages;
	}
	return NULL;
}

/* This and the next two return 0, or an error number. */
static int fill_stub(struct stub *stub, const struct heap_hook *wanted)
{
	const struct detour *detour = &wanted->detour;
	int64_t shift = wanted->function - (uintptr_t)stub->original;

	/* A debugger may have put a breakpoint there. */
	for (int i = 0; i < DETOUR_JUMP_BYTES; i++)
		if (((uint8_t *)wanted->function)[i] != detour->replaced[i])
			return EBUSY;
	memcpy(stub->original, detour->code, sizeof(detour->code));
	for (uint64_t left = detour->distances; left; left &= left - 1) {
		uint8_t *field = stub->original + __builtin_ctzll(left);
		int32_t distance;

		memcpy(&distance, field, sizeof(distance));
		if (__builtin_add_overflow(distance, shift, &distance))
			return ERANGE;
		memcpy(field, &distance, sizeof(distance));
	}
	stub->way_in = (__typeof__(stub->way_in)){ 0x68, hook_count, { 0xff, 0x25 }, hook_entry };
	hooks[hook_count++] = (struct hook){ (void *)stub->original, wanted->signature };
	return 0;
}

static int divert(uint8_t *function, const void *to)
{
	int32_t distance;

	if (__builtin_sub_overflow((intptr_t)to, (intptr_t)function + DETOUR_JUMP_BYTES, &distance))
		return ERANGE;

	/* Executable throughout: a system that forbids that must not leave the page without. */
	int failure = protect(function, DETOUR_JUMP_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC);

	if (failure)
		return failure;
	function[0] = 0xe9;
	__builtin_memcpy(function + 1, &distance, sizeof(distance));
	return protect(function, DETOUR_JUMP_BYTES, PROT_READ | PROT_EXEC);
}

static int install(const struct heap_hook *wanted, unsigned count)
{
	struct stub *stubs = map_near(wanted->function, count * sizeof(*stubs));
	int failure = stubs ? 0 : ENOMEM;

	for (unsigned i = 0; i < count && !failure; i++)
		failure = fill_stub(&stubs[i], &wanted[i]);
	if (!failure)
		failure = protect(stubs, count * sizeof(*stubs), PROT_READ | PROT_EXEC);
	for (unsigned i = 0; i < count && !failure; i++)
		failure = divert((void *)wanted[i].function, &stubs[i].way_in);
	return failure;
}

/* Patches the file that has code at `address`. True if sepctl found nothing to patch. */
static bool patch_file(uintptr_t address, enum heap_event_kind question)
{
	const struct heap_answer *answer = &process->ring->answer;

	if (!channel_ask(question, address))
		return false;
	if (answer->sanitizer_hooks) {
		sanitizer_listen((void *)answer->sanitizer_hooks);
		return false;
	}

	int failure = answer->count ? install(answer->hooks, answer->count) : 0;

	if (failure)
		channel_put(channel_tickets(1), HEAP_NOT_PATCHED,
			    (struct heap_event){ .block = { failure } });
	return !answer->count;
}

/* What tells the executable from others; 0 if that is not known. */
static uint64_t program_identity(void)
{
	struct stat file = { 0 };

	/* With no base, the dynamic linker is itself the executable. */
	if (!getauxval(AT_BASE) || KERNEL(stat, "/proc/self/exe", &file))
		return 0;
	return hash_step(hash_step(hash_step(file.st_dev, file.st_ino), file.st_ctim.tv_sec),
			 file.st_ctim.tv_nsec);
}

void patch_allocators(void)
{
	uint64_t identity = program_identity();
	uint64_t *plain = &header->plain_programs[identity % HEAP_PLAIN_PROGRAMS];

	if ((!identity || __atomic_load_n(plain, __ATOMIC_RELAXED) != identity) &&
	    patch_file(getauxval(AT_ENTRY), HEAP_ASK_PROGRAM))
		__atomic_store_n(plain, identity, __ATOMIC_RELAXED);
	if (!next_is_libc("malloc"))
		patch_file((uintptr_t)next_symbol("malloc"), HEAP_ASK_LIBRARY);
}
