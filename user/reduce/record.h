/* What every source gives the reducer. Pointers need last only until reducer_add returns. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "store/tables.h"

/* In the order of their encoding in instructions. */
enum x86_register {
	X86_AX,
	X86_CX,
	X86_DX,
	X86_BX,
	X86_SP,
	X86_BP,
	X86_SI,
	X86_DI,
	X86_R8,
	X86_R9,
	X86_R10,
	X86_R11,
	X86_R12,
	X86_R13,
	X86_R14,
	X86_R15,
	X86_IP,
	X86_FLAGS,
	X86_REGISTERS
};

enum record_type {
	RECORD_SAMPLE,
	RECORD_MAP, /* of the kernel's address space if pid is KERNEL_PID */
	RECORD_UNMAP,
	RECORD_MAPS_LOST, /* from here on, no user mapping that was known can be trusted */
	RECORD_FORK, /* of a process, or a thread if pid is parent_pid */
	RECORD_EXEC,
	RECORD_RENAME,
	RECORD_EXIT,
	RECORD_MARK, /* names what follows: on one thread, or on all if tid is 0 */
	RECORD_MARK_PUSH, /* a nested region on one thread */
	RECORD_MARK_POP,
	RECORD_SWITCH_OUT, /* of the sample, only the flags are used */
	RECORD_SWITCH_IN,
	RECORD_WAKE,
	RECORD_WAIT_STACK, /* a sample of the thread as it leaves the CPU */
	RECORD_WAIT_SEEN, /* the same from /proc, read since the time in `weight`; names its call */
	RECORD_WAITS_BEGIN, /* every switch is recorded from here */
	RECORD_WAITS_END,
};

#define KERNEL_PID UINT32_MAX

static inline bool is_kernel_address(uint64_t address)
{
	return (int64_t)address < 0;
}

enum {
	SAMPLE_EXACT = 1 << 0,
	SAMPLE_STACK_WANTED = 1 << 1, /* a stack was asked for, so an empty one is a cut one */
	SAMPLE_KERNEL_CHAIN_CUT = 1 << 2,
	SAMPLE_USER_CHAIN_CUT = 1 << 3, /* the chain ended at a limit */
	SAMPLE_PREEMPTED = 1 << 4, /* of RECORD_SWITCH_OUT: the thread is still runnable */
	SAMPLE_STORE = 1 << 5,
	SAMPLE_32_BIT = 1 << 6,
	SAMPLE_BRANCHES_ARE_CALLS = 1 << 7, /* LBR call-stack mode */
	SAMPLE_SOME_BRANCHES = 1 << 8, /* the records are of some kinds only, or not of user code */
	SAMPLE_IN_GUEST = 1 << 12, /* a virtual machine or its hypervisor ran: it has no address */
	SAMPLE_LEAN = 1 << 13, /* of RECORD_WAIT_STACK: it has no kernel frames, and little stack */
	SAMPLE_ZOMBIE = 1 << 14, /* of RECORD_WAIT_SEEN: the thread has ended */
	SAMPLE_UNWOUND = 1 << 15, /* the user chain is the true one, not a walk of frame pointers */
	SAMPLE_CHOSEN = 1 << 16, /* its source knows what the thread_chooser would have said then */
};

/* The stack to copy beside a frame-pointer chain, which skips the caller of a leaf or prologue. */
enum { CHAIN_HELP_BYTES = 256 };

struct branch {
	uint64_t from, to;
	uint32_t flags; /* STEP_MISPREDICTED or STEP_PREDICTED, if the processor says */
	uint32_t cycles; /* since the branch before; 0 if unknown */
};

struct sample_record {
	uint64_t ip, weight;
	uint32_t event_type; /* a row of the recording */
	uint32_t flags;
	const uint64_t *registers; /* [X86_REGISTERS] where it was interrupted, or NULL */
	const uint64_t *user_registers; /* the same on leaving user mode, or NULL */
	/* User memory from the user stack pointer up: its top word, or all that is in use. */
	const uint8_t *stack;
	uint32_t stack_size;
	/*
	 * `kernel_depth` kernel addresses, then `user_depth` user ones, each part innermost first.
	 * Each part begins with the address at which that mode was left, and goes on with return
	 * addresses.
	 */
	uint32_t kernel_depth, user_depth;
	uint16_t branch_count;
	uint16_t overrun; /* one more than the events since the overflow; 0 if unknown */
	const uint64_t *chain;
	const struct branch *branches; /* newest first */
	uint64_t data_address;
	uint32_t latency, level; /* enum memory_level */
};

static inline bool sample_has_stack(const struct sample_record *sample)
{
	return sample->chain || sample->flags & (SAMPLE_STACK_WANTED | SAMPLE_BRANCHES_ARE_CALLS);
}

static inline bool sample_lacks_kernel_chain(const struct sample_record *sample)
{
	return is_kernel_address(sample->ip) &&
	       (sample->flags & SAMPLE_KERNEL_CHAIN_CUT || !sample->kernel_depth);
}

enum { MOST_BUILD_ID_BYTES = 32 };

struct map_record {
	uint64_t start, size, offset;
	uint64_t device, inode; /* 0 where the kernel gave a build id instead */
	uint8_t build_id[MOST_BUILD_ID_BYTES];
	uint8_t build_id_size;
	uint8_t kind; /* enum module_kind; MODULE_UNKNOWN lets the name decide */
	bool executable;
};

struct record {
	uint64_t time;
	uint32_t type; /* enum record_type */
	uint32_t cpu, pid, tid;
	const char *name; /* a path, a thread's name or a mark; else NULL */
	union {
		struct sample_record sample;
		struct map_record map;
		struct {
			uint32_t parent_pid, parent_tid;
		} fork;
		struct {
			uint32_t woken_tid;
			bool by_interrupt;
		} wake;
	};
};
