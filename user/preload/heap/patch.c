// SPDX-License-Identifier: MIT
/*
 * An allocator inside the executable is called without the dynamic linker, so its functions get a
 * jump to hook_entry. sepctl, which can read symbols and instructions, says where and how.
 */
#include <dlfcn.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>

#include "preload/heap/library.h"

enum { PAGE = 4096, JUMP_REACH = 1 << 30, SEARCH_STEP = 1 << 16 };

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
		void *wanted = (void *)((address - below) & -PAGE);
		void *pages = mmap(wanted, size, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

		if (pages != MAP_FAILED)
			return pages;
	}
	return NULL;
}

static bool protect(const void *start, size_t size, int rights)
{
	uintptr_t page = (uintptr_t)start & -PAGE;

	return !syscall(SYS_mprotect, page, (uintptr_t)start + size - page, rights);
}

static bool fill_stub(struct stub *stub, const struct heap_hook *wanted)
{
	const struct detour *detour = &wanted->detour;
	int64_t shift = wanted->function - (uintptr_t)stub->original;

	/* A debugger may have put a breakpoint there. */
	errno = EBUSY;
	if (memcmp((void *)wanted->function, detour->replaced, DETOUR_JUMP_BYTES) != 0)
		return false;
	memcpy(stub->original, detour->code, sizeof(detour->code));
	errno = ERANGE;
	for (uint64_t left = detour->distances; left; left &= left - 1) {
		uint8_t *field = stub->original + __builtin_ctzll(left);
		int32_t distance;

		memcpy(&distance, field, sizeof(distance));
		if (__builtin_add_overflow(distance, shift, &distance))
			return false;
		memcpy(field, &distance, sizeof(distance));
	}
	stub->way_in = (__typeof__(stub->way_in)){ 0x68, hook_count, { 0xff, 0x25 }, hook_entry };
	hooks[hook_count++] = (struct hook){ (void *)stub->original, wanted->signature };
	return true;
}

static bool divert(uint8_t *function, const void *to)
{
	int32_t distance;

	errno = ERANGE;
	if (__builtin_sub_overflow((intptr_t)to, (intptr_t)function + DETOUR_JUMP_BYTES, &distance))
		return false;
	/* Executable throughout: a system that forbids that must not leave the page without. */
	if (!protect(function, DETOUR_JUMP_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC))
		return false;
	function[0] = 0xe9;
	__builtin_memcpy(function + 1, &distance, sizeof(distance));
	return protect(function, DETOUR_JUMP_BYTES, PROT_READ | PROT_EXEC);
}

/* False, with errno set, if it cannot be done. */
static bool install(const struct heap_hook *wanted, unsigned count)
{
	struct stub *stubs = map_near(wanted->function, count * sizeof(*stubs));

	if (!stubs)
		return false;
	for (unsigned i = 0; i < count; i++)
		if (!fill_stub(&stubs[i], &wanted[i]))
			return false;
	if (!protect(stubs, count * sizeof(*stubs), PROT_READ | PROT_EXEC))
		return false;
	errno = EBUSY;
	for (unsigned i = 0; i < count; i++)
		if (!__libc_single_threaded ||
		    !divert((void *)wanted[i].function, &stubs[i].way_in))
			return false;
	return true;
}

/* Patches the file that has code at `address`. True if sepctl found nothing to patch. */
static bool patch_file(uintptr_t address, enum heap_event_kind question)
{
	const struct heap_answer *answer = &process->ring->answer;

	if (!mappings_cover(address) || !channel_ask(question, address))
		return false;
	if (answer->count && !install(answer->hooks, answer->count))
		channel_put(channel_tickets(1), HEAP_NOT_PATCHED,
			    (struct heap_event){ .block = { errno } });
	return !answer->count;
}

/* What tells the executable from others; 0 if that is not known. */
static uint64_t program_identity(void)
{
	struct stat file;

	/* With no base, the dynamic linker is itself the executable. */
	if (!getauxval(AT_BASE) || syscall(SYS_stat, "/proc/self/exe", &file))
		return 0;
	return hash_step(hash_step(hash_step(file.st_dev, file.st_ino), file.st_ctim.tv_sec),
			 file.st_ctim.tv_nsec);
}

static bool share_a_file(void *one, void *other)
{
	struct dl_find_object first, second;

	return !_dl_find_object(one, &first) && !_dl_find_object(other, &second) &&
	       first.dlfo_link_map == second.dlfo_link_map;
}

bool is_beside_malloc(void *function)
{
	return share_a_file(function, next_symbol("malloc"));
}

void patch_allocators(void)
{
	uint64_t identity = program_identity();
	uint64_t *plain = &header->plain_programs[identity % HEAP_PLAIN_PROGRAMS];

	if ((!identity || __atomic_load_n(plain, __ATOMIC_RELAXED) != identity) &&
	    patch_file(getauxval(AT_ENTRY), HEAP_ASK_PROGRAM))
		__atomic_store_n(plain, identity, __ATOMIC_RELAXED);
	if (!is_beside_malloc(next_symbol("gnu_get_libc_version")))
		patch_file((uintptr_t)next_symbol("malloc"), HEAP_ASK_LIBRARY);
}
