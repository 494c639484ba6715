/* SPDX-License-Identifier: MIT */
/*
 * The heap library's parts. It may be entered before its constructor, after exit has begun, on a
 * tiny stack, in a sandbox and under any lock. So it allocates nothing, keeps no descriptor, has no
 * thread, and makes system calls only to wait, or as a process starts or starts another. It makes
 * them directly: they are then neither cancellation points nor someone else's wrappers, and leave
 * errno alone.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "formats/heap_protocol.h"

#define EXPORT __attribute__((visibility("default")))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

enum { PAGE = 4096 };

/* Where this library's code begins and ends. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));

static inline long call_kernel(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

/* A system call's result, or minus its error number. */
#define KERNEL(name, ...) KERNEL_SIX(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define KERNEL_SIX(number, a, b, c, d, e, f, ...) \
	call_kernel(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* Readable and writable, or NULL. */
static inline void *map_pages(uintptr_t address, size_t size, int flags, int fd, uint64_t offset)
{
	long pages = KERNEL(mmap, address, size, PROT_READ | PROT_WRITE, flags, fd, offset);

	return pages < 0 ? NULL : (void *)pages;
}

/* 0, or an error number. */
static inline int protect(const void *start, size_t size, int rights)
{
	uintptr_t page = (uintptr_t)start & -PAGE;

	return -KERNEL(mprotect, page, (uintptr_t)start + size - page, rights);
}

static inline uint64_t hash_step(uint64_t hash, uint64_t word)
{
	unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

struct thread_state {
	uint64_t countdown; /* bytes before the next sample; 0 sends every call the slow way */
	uintptr_t last_block; /* disguised; recorded by this thread's previous call */
	uint64_t countdown_then;
	uint64_t random;
	uint64_t sanitizer_countdown;
	uintptr_t stack_start;
	uint32_t tid; /* 0 until sepctl has been told of the thread */
	bool runs_shell; /* inside system or popen */
	bool busy; /* inside the library or the allocator: nested calls are not the program's */
	bool hooked; /* inside a patched function: a request is only noted, in `inner` */
	struct {
		void *block;
		size_t size;
	} inner;
	struct {
		void *start;
		size_t size;
		long tid;
	} launch_pages; /* see exec.c */
};

extern __thread struct thread_state self;

/* A leak checker would take a plain address in this library's memory for a use of the block. */
static inline uintptr_t disguise(const void *block)
{
	return -(uintptr_t)block;
}

enum { RULE_BUCKETS = 1 << 15, KNOWN_STACKS = 1 << 18, MOST_MAPPINGS = 1 << 13 };

struct code_mapping {
	struct heap_range range;
	uint64_t identity;
};

enum { MOST_FRAMES = 1 << 16, FRAME_BUFFERS = 8 };

struct frame_buffer {
	uint32_t lock;
	uintptr_t frames[MOST_FRAMES];
};

/* The kernel zeroes this in the child of any kind of fork, which then starts afresh. */
struct process_state {
	struct heap_ring *ring;
	uint64_t stack_seed; /* changes when code is unloaded */
	bool given_up;
	uint32_t connect_lock, mappings_lock, environment_lock;
	uint32_t file_searches, unloads; /* that are under way */
	uint32_t mapping_count;
	struct code_mapping mappings[MOST_MAPPINGS];
	char maps_text[2 * PATH_MAX];
	/* Caches. Each entry is one word, so threads share them without locks. */
	_Alignas(4096) uint64_t rules[RULE_BUCKETS][2];
	uint64_t known_stacks[KNOWN_STACKS];
	struct frame_buffer frame_buffers[FRAME_BUFFERS];
};

extern struct process_state *process;

/* ---- text.c ---- */

/* The number of bytes before `end`, or of all. */
size_t text_span(const char *text, char end);
#define text_length(text) text_span(text, '\0')
/* What follows the prefix, or NULL if the text does not begin with it. */
const char *text_after(const char *text, const char *prefix);
bool text_equals(const char *one, const char *other);
/* Copies, and returns the copy's end. */
char *text_put(char *to, const char *text);
const char *text_file_name(const char *path);
/* Reads digits, and moves past them. */
uint64_t text_number(const char **text, unsigned base);

/* ---- symbols.c ---- */

void symbols_start(void);
/* Definitions, or NULL: the one that is used, the one that this library's hides, and libc's. */
void *first_symbol(const char *name);
void *next_symbol(const char *name);
void *libc_symbol(const char *name);
/* The path of the file that has next_symbol(name), or NULL. One file gives one pointer. */
const char *next_file(const char *name);
bool next_is_libc(const char *name);
/* Whether the executable defines the symbol, and so hides this library's. */
bool program_defines(const char *name);
/* Blanks this library's name in the dynamic linker's list. */
void symbols_unlist_library(void);

/*
 * A plugin that is loaded with RTLD_DEEPBIND, and dlsym on a handle, look in libc first. While it
 * is unlocked, libc's symbols can be pointed at this library's functions.
 */
void symbols_unlock_libc(bool writable);
void symbols_redirect_libc(const char *name, const char *own_name);
/* next_symbol, which is then redirected if it is libc's. Once for each name. */
void *take_over(const char *name);
/* Fills a member of the file's `next`. */
#define TAKE_OVER(name) (next.name = take_over(#name))

struct loaded_file {
	const char *name; /* NULL if there is no file */
	const void *frame_index; /* .eh_frame_hdr */
};

struct loaded_file loaded_file_at(uintptr_t address);
/* Calls dlclose, once that cannot disturb loaded_file_at. */
int symbols_unload(int (*unload)(void *handle), void *handle);

/* ---- sandbox.c ---- */

/* Whether the program has put on a seccomp filter, after which any system call may kill it. */
bool is_sandboxed(void);
/* Spins briefly and then, unless sandboxed, sleeps. Returns early if the word changes. */
void await_change(void *word, uint32_t seen, long most_nanoseconds);
void sandbox_start(void);

static inline void lock(uint32_t *held)
{
	while (__atomic_exchange_n(held, true, __ATOMIC_ACQUIRE))
		await_change(held, true, 20000);
}

static inline void unlock(uint32_t *held)
{
	__atomic_store_n(held, false, __ATOMIC_RELEASE);
}

/* ---- channel.c ---- */

extern struct heap_header *header;

/* Finds sepctl's memory and sets `header` and `process`, or leaves the header NULL. */
void channel_open(const char *name);
/* Whether sepctl still reads. */
bool channel_is_open(void);
/* Whether this process is being recorded. Gets it a ring if it has none. */
bool channel_ready(void);
/* The first of `count` tickets in a row. Each must then be given to channel_put. */
uint64_t channel_tickets(unsigned count);
void channel_put(uint64_t ticket, enum heap_event_kind kind, struct heap_event event);
/* Sends a name, cut as the kernel cuts a thread's. A `tid` of 0 is this thread. */
void channel_put_name(enum heap_event_kind kind, uint32_t tid, const char *name);
/* Waits for the ring's answer. False if sepctl has gone. */
bool channel_ask(enum heap_event_kind question, uintptr_t address);

/* ---- mappings.c ---- */

/* Sends every mapping of code. Makes system calls. */
void mappings_send_all(void);
/* Whether there is code at the address, which is in that file. sepctl learns its mapping first. */
bool mappings_cover(uintptr_t address, struct loaded_file file);
/* Where the mapping that holds the address starts, or 0. */
uintptr_t mappings_start_of(uintptr_t address);
/* Forgets the mappings of libraries that were unloaded. True if there were any. */
bool mappings_drop_unloaded(void);

/* ---- cfi.c ---- */

enum rule_kind {
	RULE_NOT_CODE,
	RULE_FROM_SP,
	RULE_FROM_BP,
	RULE_REALIGNED, /* the frame's top is stored `top` below bp, and the caller's bp at bp */
	RULE_SIGNAL,
	RULE_OUTERMOST,
	RULE_ODD, /* too odd to follow */
	RULE_NO_CFI, /* generated code, usually */
};

/* How to get from a return address to the next. Distances are in words. */
union rule {
	struct {
		uint32_t kind : 3;
		uint32_t saved_bp : 8; /* below the frame's top; 0 if bp is unchanged */
		uint32_t top : 21; /* above sp or bp */
		uint32_t tag; /* the part of the address that its bucket does not tell */
	};
	uint64_t word;
};

/* The rule at an instruction, from a file's frame_index, which may be NULL. */
union rule cfi_rule(const uint8_t *index, uintptr_t address);

/* ---- unwind.c ---- */

/* The stack of whoever called into this library, which sepctl has been told about. */
uint64_t stack_capture(void);
/* Call when addresses may have changed their meaning. */
void stack_forget_all(void);

/* ---- track.c ---- */

enum { WATCH_BUCKETS = 1 << 16 };

/* Zero where no recorded block is live. */
extern uint8_t watch_filter[WATCH_BUCKETS];

/* Neighbours share a bucket, so that the filter takes little of the program's cache. */
static inline size_t watch_bucket(const void *block)
{
	return (uintptr_t)block / 512 % WATCH_BUCKETS;
}

/*
 * Whether a call need not be recorded: these two are all that most calls cost when sampling. A
 * request counts one byte extra, so that empty ones are sampled too.
 */
static inline bool skips_allocation(size_t size)
{
	uint64_t countdown = self.countdown;

	if (unlikely(size >= countdown))
		return false;
	self.countdown = countdown + ~size;
	return true;
}

static inline bool skips_free(const void *block)
{
	if (unlikely(watch_filter[watch_bucket(block)]))
		return false;
	self.last_block = 0;
	return true;
}

/* Call once the channel is open. */
void track_start(void);

/* The kernel's number for a thread, with no system call; 0 if it has ended. */
uint32_t track_thread_id(pthread_t thread);

/* For a request that was not skipped, once the allocator has answered it. */
void track_allocation(void *block, size_t size);

/* Call before the allocator has the block back. */
void track_free(void *block);

/* Holds a block's place while the allocator decides whether it is freed. Must not move. */
struct resize {
	void *block; /* NULL if there is nothing to record */
	enum heap_event_kind kind;
};

void track_resize_begin(struct resize *resize, void *block);
void track_resize_end(const struct resize *resize, bool freed);

/* ---- patch.c ---- */

/* Call once the channel is ready, while there is one thread. Returns 0, or an error number. */
int patch_allocators(void);

/* A sanitizer's allocator reports its own work, and every call is passed to it untouched. */
extern bool sanitized;
void sanitizer_start(void);

/* ---- environment.c ---- */

/* Takes sepctl's variables out of the program's sight. Returns HEAP_VARIABLE's value, or NULL. */
const char *environment_hide(void);

/* The bytes that environment_copy needs. */
size_t environment_copy_size(char *const given[]);
/* Copies an environment into `room`: with sepctl's variables if `profiled`, otherwise without. */
char **environment_copy(char *const given[], bool profiled, void *room);
/* Whether a program that starts now, with that environment, would find and want this library. */
bool environment_allows_library(char *const given[]);
/* The first value of a variable, which is named with its "=", or NULL. */
const char *environment_value(char *const given[], const char *prefix);

/* Puts the variables into `environ`, for libc's own launches. If true, conceal must follow. */
bool environment_expose(void);
void environment_conceal(void);
/* Conceals them in a child that was forked meanwhile. */
void environment_after_fork(void);

/* ---- start.c ---- */

extern bool started;
/* Does the library's set-up if that is still to do. */
void library_start(void);

/* Begins a call that was not skipped. False if it is nested; otherwise clear `busy` after it. */
static inline bool enter(void)
{
	if (unlikely(!started))
		library_start();
	if (unlikely(self.busy))
		return false;
	self.busy = true;
	return true;
}

/* The same, but also false if this process is not being recorded. */
bool enter_recording(void);

/* ---- malloc.c ---- */

/* malloc, memalign and free, without going through the dynamic linker. */
void *heap_allocate(size_t size);
void *heap_allocate_aligned(size_t alignment, size_t size);
void heap_free(void *block);

/* ---- The other files' parts of the set-up ---- */

void malloc_start(void);
void exec_start(void);
void operators_start(void);
/* Call when a library has been unloaded. */
void operators_forget_late(void);
