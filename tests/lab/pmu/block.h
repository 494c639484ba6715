/* A run of instructions as QEMU translates it, and the things that counters can count in one. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum { DIVIDE_CYCLES = 40 };

enum signal {
	/* Known from the code alone. */
	INSTRUCTIONS,
	CYCLES,
	BRANCHES,
	LOADS,
	STORES,
	CODE_SIGNALS,
	/* Known only with the `detail` setting: from the branch predictor, */
	TAKEN_BRANCHES = CODE_SIGNALS,
	MISPREDICTS,
	/* the caches, */
	L1_HITS,
	L1_MISSES,
	L2_HITS,
	L2_MISSES,
	L3_HITS,
	L3_MISSES,
	CONTENDED,
	SLOW_LOADS,
	/* and the pipeline's slots, the last eight in the order of PERF_METRICS. */
	SLOTS,
	ISSUED,
	RETIRING,
	BAD_SPECULATION,
	FRONTEND_BOUND,
	BACKEND_BOUND,
	HEAVY_OPERATIONS,
	MISPREDICT_SLOTS,
	FETCH_LATENCY,
	MEMORY_BOUND,
	SIGNALS,
};

/* In the order of the legacy LBR's filter bits, from bit 2. */
enum branch {
	BRANCH_CONDITIONAL,
	BRANCH_CALL,
	BRANCH_INDIRECT_CALL,
	BRANCH_RETURN,
	BRANCH_INDIRECT_JUMP,
	BRANCH_JUMP,
	BRANCH_FAR,
	BRANCH_NONE,
};

struct instruction {
	uint16_t offset;
	uint8_t size;
	uint8_t branch;
	bool repeats, locked, compares;
	uint8_t signals[CODE_SIGNALS];
};

/* Blocks are shared between virtual addresses, so they hold offsets. */
struct block {
	bool kernel;
	bool ordinary; /* known not to be where an interrupt enters */
	bool repeats; /* it ends with a string instruction */
	int weight; /* no less than any of the signals */
	uint32_t signals[CODE_SIGNALS];
	unsigned int length;
	struct instruction code[];
};

/* Never freed: QEMU does not say when it drops a translation. */
struct block *block_decode(const void *tb);
