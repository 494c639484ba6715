/* SPDX-License-Identifier: MIT */
/*
 * Reading from the sep module: the rings that /dev/sep maps, and the records in them.
 *
 * Offset 0 maps one struct sep_ring_control per possible CPU, SEP_CONTROL_BYTES apart. Offset
 * SEP_RING_OFFSET(cpu) maps that CPU's ring, read-only and twice in a row, so that no record
 * wraps. A ring exists at the latest when its head has moved. All mappings are MAP_SHARED.
 *
 *	writer (the module)			reader
 *	load-acquire tail	(A)		load-acquire head	(C)
 *	write records				read records
 *	store-release head	(B)		store-release tail	(D)
 *
 * B pairs with C, and D with A. The writer never waits: a sample that finds no room is counted as
 * lost. The device polls readable while some ring is a quarter full.
 */
#ifndef SEP_RING_H
#define SEP_RING_H

#include <sep/control.h>

#define SEP_CONTROL_BYTES 4096
#define SEP_RING_OFFSET(cpu) (((__u64)(cpu) + 1) << 32)

/* Why a CPU's results cannot be taken at face value. */
#define SEP_TROUBLE_DISTURBED (1U << 0) /* something else reprogrammed a counter */
#define SEP_TROUBLE_ABSENT (1U << 1) /* it came online, or woke, and could not join */
#define SEP_TROUBLE_KVM (1U << 2) /* it was stopped because a hypervisor arrived during PEBS */
#define SEP_TROUBLE_UNSERVED (1U << 3) /* an overflow got no interrupt, or no PEBS record */
#define SEP_TROUBLE_GUEST (1U << 4) /* PEBS stood still while a thread ran a KVM guest */

struct sep_event_total {
	__u64 count; /* as counted, not scaled */
	__u64 running_ns; /* how long the event had a counter */
	__u64 pace; /* what the event with SEP_EVENT_PACE counted in that time */
};

/* How much work was done in some time. The time itself tells only where there is no pace. */
static inline __u64 sep_extent(__u64 nanoseconds, __u64 pace)
{
	return nanoseconds / 1024 + pace;
}

struct sep_ring_control {
	/* Byte counts that only grow. The tail is the one field that the reader writes. */
	__u64 head __attribute__((aligned(64)));
	__u64 lost; /* samples; always current */
	__u64 trouble; /* SEP_TROUBLE_*; always current */
	__u64 core_type; /* set when the CPU joins */
	__u64 tail __attribute__((aligned(64)));

	/* As of the last command. */
	__u64 taken __attribute__((aligned(64))); /* samples written plus samples lost */
	__u64 filtered; /* not taken: of a privilege level not asked for, or with no address */
	__u64 enabled_ns; /* not paused, offline or suspended */
	__u64 throttled_ns;
	__u64 pace; /* all that the event with SEP_EVENT_PACE counted; 0 if there is none */
	struct sep_event_total events[SEP_MAX_EVENTS];
};

enum sep_record_type { SEP_RECORD_SAMPLE = 1, SEP_RECORD_GAP };

struct sep_record {
	__u32 size; /* with this header; a multiple of 8 */
	__u8 type;
	__u8 event;
	__u16 flags;
};

/* The throttle kept the counters stopped. All times are nanoseconds on CLOCK_MONOTONIC. */
struct sep_gap {
	struct sep_record header;
	__u64 start;
	__u64 end;
};

/* Parts that follow struct sep_sample, in this order. A list is a __u64 count and its items. */
#define SEP_SAMPLE_REGISTERS (1U << 0) /* struct sep_registers, at the sample's address */
#define SEP_SAMPLE_MEMORY (1U << 1) /* struct sep_memory */
#define SEP_SAMPLE_BRANCHES (1U << 2) /* struct sep_branches */
/* Where the user stack starts, unless the sample is in user mode and has REGISTERS. */
#define SEP_SAMPLE_USER_REGISTERS (1U << 3) /* struct sep_registers */
#define SEP_SAMPLE_CHAIN (1U << 4) /* struct sep_chain */
#define SEP_SAMPLE_USER_STACK (1U << 5) /* list of words, from the stack pointer up */

/* Facts about a sample. */
#define SEP_SAMPLE_KERNEL (1U << 8)
#define SEP_SAMPLE_EXACT (1U << 9)
#define SEP_SAMPLE_STACK_TOP (1U << 10) /* REGISTERS has a valid stack_top */
#define SEP_SAMPLE_32_BIT (1U << 11) /* the user code is */
#define SEP_SAMPLE_KERNEL_CUT (1U << 12) /* the kernel's frames stop short of the entry */
#define SEP_SAMPLE_FRAMES_CUT (1U << 13) /* the user frames reached max_frames */
#define SEP_SAMPLE_STACK_CUT (1U << 14) /* the copy may stop short of the stack's end */

struct sep_sample {
	struct sep_record header;
	__u32 pid; /* in the collector's namespace: 0 outside it, and for the idle task */
	__u32 tid;
	__u64 time;
	__u64 ip;
	__u64 period;
};

/* In the order of their encoding in instructions. */
struct sep_registers {
	__u64 ax, cx, dx, bx, sp, bp, si, di;
	__u64 r8, r9, r10, r11, r12, r13, r14, r15;
	__u64 ip;
	__u64 flags;
	__u64 stack_top; /* the word at sp */
};

/* The last two are as the hardware gave them; what they mean depends on the model. */
struct sep_memory {
	__u64 address; /* 0 if there is none, or it is the kernel's and only user mode is sampled */
	__u64 source; /* PEBS data source, or IBS OP_DATA2 */
	__u64 detail; /* PEBS latency word, or IBS OP_DATA3 */
};

/*
 * Kernel frames, then user frames, innermost first. Each run starts with the address at which the
 * interrupt found that mode, which for an exact sample is a little after the sample's own.
 */
struct sep_chain {
	__u32 kernel_depth;
	__u32 user_depth;
	__u64 addresses[];
};

/* A branch has neither where the processor does not say. */
#define SEP_BRANCH_MISPREDICTED (1U << 0)
#define SEP_BRANCH_PREDICTED (1U << 1)

struct sep_branch {
	__u64 from;
	__u64 to;
	__u32 flags; /* SEP_BRANCH_* */
	__u32 cycles; /* since the branch before, up to 65,535; 0 if unknown */
};

/* Most processors stop recording when they raise the interrupt, some way before it is taken. */
struct sep_branches {
	__u32 count;
	/* One more than the events since the overflow; 0 if the handler's own would be among them.
	 */
	__u32 overrun;
	struct sep_branch newest_first[];
};

#endif
