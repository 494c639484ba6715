/*
 * The memory of running processes, read some time after the sample that needs it: JIT code, and
 * the stack that a signal handler has left for another. None of it reaches the recording.
 */
#pragma once

#include <stddef.h>

#include "unwind/cfi_rule.h"

struct peek;

/* As it is now. Returns how many of the bytes could be read. */
size_t peek_memory(uint32_t pid, uint64_t address, void *bytes, size_t size);

struct peek *peek_new(void);
void peek_free(struct peek *peek);

/*
 * Code as it was at `time` or later, or as last seen if the process has gone. Returns how many of
 * the wanted bytes it had.
 */
size_t peek_code(struct peek *peek, uint32_t pid, uint64_t time, uint64_t address, uint8_t *bytes,
		 size_t size);

/*
 * Replaces `stack`, which holds a signal's context at `context`, with the interrupted stack from
 * `sp` up. That stands still only while the handler runs, so this fails if the handler has ended
 * before the first of its samples gets here. The bytes last until the next call.
 */
bool peek_interrupted_stack(struct peek *peek, uint32_t tid, uint64_t context, uint64_t sp,
			    struct cfi_stack *stack);

/*
 * The kernel's copy of a stack stops at a page that was never touched. Reading such pages maps the
 * shared page of zeros there, which the program cannot tell, and lets later copies through.
 */
void peek_fill_hole(struct peek *peek, uint32_t tid, uint64_t address, size_t size);
