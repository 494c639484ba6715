/* SPDX-License-Identifier: MIT */
/*
 * Controlling the sep module: generic netlink commands and the structures they carry.
 *
 * Open /dev/sep, send SEP_CMD_CONFIGURE with that descriptor, map the rings (sep/ring.h) and send
 * SEP_CMD_RESUME. The collection belongs to the open file: closing it, by whatever means, stops
 * sampling and hands the PMU back. Opening and every command need CAP_PERFMON or CAP_SYS_ADMIN.
 * A refusal carries its reason as a netlink extended acknowledgement.
 */
#ifndef SEP_CONTROL_H
#define SEP_CONTROL_H

#include <linux/types.h>

/* Raised when a layout or meaning here or in sep/ring.h changes. It is commands' genl version. */
#define SEP_ABI_VERSION 3

#define SEP_DEVICE_PATH "/dev/sep"
#define SEP_FAMILY_NAME "sep"

#define SEP_MAX_CPUS 8192
#define SEP_MAX_CORE_TYPES 4
#define SEP_MAX_EVENTS 128
#define SEP_MAX_ASSIGNMENTS (SEP_MAX_EVENTS * SEP_MAX_CORE_TYPES)
#define SEP_MAX_FREQUENCY 100000
#define SEP_MAX_FRAMES 65536
#define SEP_MAX_BRANCHES 32
#define SEP_MIN_RING_BYTES (1U << 12)
#define SEP_MAX_RING_BYTES (1U << 28)

enum sep_command {
	SEP_CMD_UNSPEC,
	/* Answers a caller of any version with VERSION, CPU_COUNT, CORE_TYPES and OWNER. */
	SEP_CMD_INFO,
	/* Takes DEVICE, CONFIG and ASSIGNMENTS. Claims the PMU; the collection starts paused. */
	SEP_CMD_CONFIGURE,
	/* Takes DEVICE. Moves samples that wait in PEBS batches to the rings. */
	SEP_CMD_FLUSH,
	/* The rest take DEVICE, flush, and update the totals in every sep_ring_control. */
	SEP_CMD_RESUME,
	SEP_CMD_PAUSE,
	SEP_CMD_SYNC,
	/* Hands the PMU back. The rings stay readable until the device is closed. */
	SEP_CMD_STOP,
};

enum sep_attribute {
	SEP_ATTR_UNSPEC,
	SEP_ATTR_VERSION, /* u32: SEP_ABI_VERSION; this attribute never changes */
	SEP_ATTR_CPU_COUNT, /* u32: highest possible CPU number plus one */
	SEP_ATTR_CORE_TYPES, /* struct sep_core_type[]: none if there is no PMU */
	SEP_ATTR_OWNER, /* u32, while the PMU is claimed: by which pid, or 0 if it is hidden */
	SEP_ATTR_DEVICE, /* u32: the sender's descriptor for /dev/sep */
	SEP_ATTR_CONFIG, /* struct sep_config */
	SEP_ATTR_ASSIGNMENTS, /* struct sep_assignment[] */
	SEP_ATTR_MAX = SEP_ATTR_ASSIGNMENTS,
};

/* Counter numbers, which are also the bits of a counter mask. General counter n is n. */
#define SEP_COUNTER_FIXED(n) (32 + (n))
#define SEP_COUNTER_SLOTS SEP_COUNTER_FIXED(3)
/* Byte n of Intel's topdown metrics, in slots. Counts only, beside a counting SEP_COUNTER_SLOTS. */
#define SEP_COUNTER_METRIC(n) (48 + (n))
#define SEP_COUNTER_IBS 63

enum sep_vendor { SEP_VENDOR_INTEL = 1, SEP_VENDOR_AMD };

/* Whether exact samples (PEBS or IBS) can be had. */
enum sep_precision {
	SEP_PRECISION_ABSENT,
	SEP_PRECISION_READY,
	SEP_PRECISION_UNKNOWN_FORMAT,
	SEP_PRECISION_BARRED_BY_PTI,
};

#define SEP_PMU_CALL_STACK (1U << 0) /* branch records have a call-stack mode */
#define SEP_PMU_UNGUARDED (1U << 1) /* perf cannot be locked out of the counters */
#define SEP_PMU_IBS_ZEN4 (1U << 2) /* IBS data sources have Zen 4's meanings */

struct sep_pmu_info {
	__u64 counters;
	__u64 precise_counters;
	__u32 core_type; /* EAX of CPUID leaf 0x1a on a hybrid processor, else 0 */
	__u32 features; /* SEP_PMU_* */
	__u8 vendor;
	__u8 version; /* Intel's perfmon version; on AMD, 2 for PerfMonV2 and else 1 */
	__u8 family;
	__u8 model;
	__u8 precision;
	__u8 pebs_format;
	__u8 branch_depth;
	__u8 reserved;
};

struct sep_core_type {
	struct sep_pmu_info pmu;
	__u64 cpus[SEP_MAX_CPUS / 64]; /* those online */
};

#define SEP_EVENT_USER (1U << 0)
#define SEP_EVENT_KERNEL (1U << 1)
#define SEP_EVENT_PRECISE (1U << 2) /* PEBS; SEP_COUNTER_IBS needs it too */
#define SEP_EVENT_MEMORY (1U << 3) /* with PRECISE: samples carry struct sep_memory */
/* It is in SEP_GROUP_ALWAYS and measures work, of which the other groups then get equal shares. */
#define SEP_EVENT_PACE (1U << 4)

/* Events that count at the same time and share one of these must agree on its value. */
enum sep_extra_register {
	SEP_EXTRA_NONE,
	SEP_EXTRA_OFFCORE_0,
	SEP_EXTRA_OFFCORE_1,
	SEP_EXTRA_LOAD_LATENCY,
	SEP_EXTRA_FRONTEND,
	SEP_EXTRA_COUNT,
};

/* Group 0 counts all the time. Groups from 1 up are multiplexed on the counters that it leaves. */
#define SEP_GROUP_ALWAYS 0

/* In the code of SEP_COUNTER_IBS: count dispatched operations rather than cycles. */
#define SEP_IBS_COUNT_OPS (1ULL << 19)

/* One event on one counter of one core type. With no period and no frequency it only counts. */
struct sep_assignment {
	/* The select without its USR, OS, INT and EN bits; 0 on fixed counters and metrics. */
	__u64 code;
	__u64 extra_value;
	/* The mean; each period is drawn within a quarter of it. */
	__u64 period;
	/* Instead of a period: samples per second that a CPU is busy. */
	__u32 frequency;
	__u32 core_type;
	/* Names the event in samples and totals. Below SEP_MAX_EVENTS, once per core type. */
	__u8 event;
	__u8 counter;
	__u8 group;
	__u8 extra_register;
	__u32 flags; /* SEP_EVENT_* */
};

/* What samples carry. */
#define SEP_WANT_REGISTERS (1U << 0) /* on inexact samples, for skid correction */
#define SEP_WANT_KERNEL_FRAMES (1U << 1)
/* By frame pointer, with at least the head of the stack, since a leaf may have no frame. */
#define SEP_WANT_USER_FRAMES (1U << 2)
#define SEP_STACK_HEAD_WORDS 8
#define SEP_WANT_USER_STACK (1U << 3) /* a copy of its used part */
#define SEP_WANT_BRANCHES (1U << 4) /* the newest taken branches, on inexact samples */
#define SEP_WANT_CALL_STACK (1U << 5) /* the branch records, as a stack of user calls */

struct sep_config {
	__u32 wanted; /* SEP_WANT_* */
	/* For each CPU: a power of two, and at least four times the largest possible sample. */
	__u32 ring_bytes;
	__u32 max_frames; /* of each stack, kernel and user */
	__u32 max_stack_bytes; /* a multiple of 8 */
	__u32 max_branches;
	/* The mean multiplexing interval, from 1,000 to 1,000,000. The first are shorter. */
	__u32 multiplex_us;
	__u64 cpus[SEP_MAX_CPUS / 64]; /* an offline CPU joins when it comes online */
};

#endif
