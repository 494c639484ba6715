/*
 * Unwinding rules for code that has no tables, such as a JIT's. What a function does to the stack
 * on its way to `ret` says where its return address is now, so the scan reads ahead to one.
 */
#pragma once

#include <stddef.h>

#include "unwind/cfi_rule.h"

/* Where the code comes from. `read` returns how many of the wanted bytes it had. */
struct code_source {
	size_t (*read)(void *context, uint64_t address, uint8_t *bytes, size_t size);
	void *context;
};

struct scanned_frame {
	struct cfi_rule rule; /* CFI_CALLED, or CFI_NONE if no way out could be followed */
	bool pops_arguments; /* so the CFA is not the stack pointer that the caller goes on with */
	bool unlinks_frame; /* it will load the frame pointer through itself, so that is its own */
	bool loads_stack_pointer; /* before any call or branch, and not from the frame pointer */
};

/* `is_return` says that the function is waiting at `address` for a call, which may never return. */
struct scanned_frame frame_scan(const struct code_source *code, uint64_t address, bool is_return);
/* Far quicker: only up to the first call or branch. */
struct scanned_frame frame_scan_straight(const struct code_source *code, uint64_t address);

/*
 * Whether the function that goes on at `address` ends its thread with the exit call and never
 * returns, as the C library's callers of main and of a thread's function do.
 */
bool frame_scan_ends_thread(const struct code_source *code, uint64_t address);

/* Whether `address` is in the straight run of code from `start` up to its first call. */
bool code_runs_into(const struct code_source *code, uint64_t start, uint64_t address);

bool code_writes_frame_pointer(const struct code_source *code, uint64_t address);
/* Whether the bytes before `address` can be a call instruction. */
bool code_follows_call(const struct code_source *code, uint64_t address);
/* The length of the instruction at `address` if it is a call, or 0. */
unsigned code_call_length(const struct code_source *code, uint64_t address);
