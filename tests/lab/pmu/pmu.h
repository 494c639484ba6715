/*
 * One CPU's emulated PMU. Only that CPU's thread changes it, except that the control thread reads
 * and clears the log under its lock.
 */
#pragma once
#include <glib.h>

#include "block.h"
#include "model.h"
#include "qemu.h"
#include "registers.h"

#define BIT(n) (1ULL << (n))
#define BITS(high, low) ((~0ULL >> (63 - (high))) & (~0ULL << (low)))
#define COUNTER_MASK BITS(47, 0)
#define for_each_set_bit(i, mask)                                                  \
	for (uint64_t left_ = (mask), i; left_ && (i = __builtin_ctzll(left_), 1); \
	     left_ &= left_ - 1)

enum { MAX_CPUS = 255 };
enum { STATUS_METRICS = 48, STATUS_LBR_FROZEN = 58, STATUS_PEBS = 62 };
enum { SELECT_USER = 16, SELECT_KERNEL = 17, SELECT_INTERRUPT = 20, SELECT_ENABLE = 22 };
enum { LVT_NMI = 0x400, LVT_MASKED = 0x10000 };
enum { SLOTS_PER_CYCLE = 4, MISPREDICT_CYCLES = 15, MEMORY_CYCLES = 200 };

struct pmu;

/* What sets a pipelined processor apart from an ideal one. docs/lab.md describes each. */
struct pipeline {
	int delay, freeze, shadow, window, fuses;
};

extern struct pipeline pipeline;

struct msr {
	uint32_t address;
	/* Set for the controls, which whoever borrows the PMU must put back. */
	const char *name;
	/* Either of these gives the value; with neither it is `constant`. */
	uint64_t *slot;
	uint64_t (*read)(const struct pmu *pmu);
	uint64_t constant;
	uint64_t writable; /* 0 makes it read-only */
	void (*write)(struct pmu *pmu, const struct msr *msr, uint64_t value); /* optional */
};

/* An event: `rate` 256ths of a signal. */
struct event {
	enum signal signal;
	unsigned int rate;
};

/* A running counter, as decoded from the registers. */
struct counter {
	int number;
	struct event event;
	bool rings[2]; /* user, kernel */
	bool interrupts, precise;
};

struct access {
	uint64_t address;
	enum level level;
	unsigned int latency, size_shift;
	bool valid;
};

/* Where execution goes on after a block. An interrupt's frame supplies it if one came between. */
struct resume {
	uint64_t ip, sp, flags;
	bool interrupted, faulted;
};

/* The last instruction of a block that has just run. */
struct retired {
	const struct instruction *instruction;
	uint64_t ip;
	struct resume next;
	uint64_t fused_ip; /* of the comparison just before it, or 0 */
	bool kernel, taken, mispredicted;
	struct access load, store;
};

struct overflow {
	int source;
	uint64_t ip, data_address;
	uint64_t interrupted_ip; /* 0 for a PEBS record, or if no interrupt followed */
	bool precise;
};

struct programming {
	int number;
	uint64_t select, extra;
	bool precise;
};

struct statistics {
	uint64_t interrupts, late_interrupts, masked_interrupts;
	uint64_t overflows, pebs_records, pebs_dropped, ibs_samples;
	uint64_t totals[2][SIGNALS];
};

struct nmi_cost {
	unsigned int instructions, accesses;
};

struct log {
	GMutex lock;
	struct statistics statistics;
	GArray *overflows, *costs, *programmed;
	unsigned int delivered; /* overflows before this one have had their interrupt */
	struct programming last_programmed[SOURCES];
	GHashTable *profile; /* instructions run within NMIs, by the address of their block */
	GPtrArray *violations;
};

enum interrupt_line { LINE_COUNTERS = 1, LINE_IBS = 2 };

struct interrupts {
	unsigned int pending; /* lines */
	int delay_left, skid_left, late_left;
	int freeze_at; /* branch records freeze with this much of the delay and skid left */
	bool froze;
	unsigned int since_late;
	bool raised, handling, late;
	uint64_t return_ip, return_sp;
	struct nmi_cost cost;
};

struct pmu {
	bool active; /* false lets blocks run uncounted, and fast */
	bool stale; /* the control thread changed something that counters_update() reads */
	int index;
	struct vcpu vcpu;
	const struct core *core;
	GHashTable *msrs;
	struct registers r;

	struct counter live[MAX_GENERAL + MAX_FIXED];
	int live_count;
	unsigned int fraction[SOURCES];
	uint64_t unchecked_periods; /* general counters that have not run since they were written */
	bool ibs_on, lbr_on;
	struct pmu *sibling; /* the core's other thread, if events leak to it */
	unsigned int leaked[4]; /* by the sibling, and not yet counted */
	uint64_t armed; /* PEBS counters that have overflowed, and wait for their record */
	int shadow_left[SOURCES];
	int tag_left; /* instructions until the one that IBS has tagged retires; 0 for no tag */

	/* While there is headroom, blocks are only added to the batch of their ring. */
	int headroom;
	uint32_t batch[2][CODE_SIGNALS];

	const struct block *running;
	uint64_t running_ip, restarted_ip, comparison_ip;
	unsigned int steps_left;
	uint32_t signals[SIGNALS];
	struct access load, store;
	unsigned int stall_cycles, cycles_since_branch;

	struct interrupts nmi;
	struct predictor *predictor;
	struct caches *caches;
	GRand *random;
	struct log log;
} __attribute__((aligned(64)));

extern struct pmu pmus[MAX_CPUS];
extern int pmu_count;

/* execute.c follows the guest from block to block. */
void execute_block(unsigned int cpu, void *block);
/* Accounts for the running block's first `length` instructions, ahead of the block's end. */
void execute_settle(struct pmu *pmu, unsigned int length);
void execute_reset(struct pmu *pmu);

/* counters.c */
void counters_update(struct pmu *pmu);
bool counters_may_overflow(const struct pmu *pmu, const struct block *block);
/* How far the signals of the code can rise with no counter overflowing, up to `limit`. */
int counters_headroom(const struct pmu *pmu, int limit);
void counters_advance(struct pmu *pmu, const struct retired *last);
void counters_set_detail(bool on);
/* The most that a block can add to a signal before its last instruction has finished. */
uint64_t signal_reach(enum signal signal, const struct block *block);

/* events.c */
struct event event_of_select(uint64_t select);
struct event event_of_fixed(int index);
uint64_t event_extra_register(const struct pmu *pmu, uint64_t select);
void event_check_placement(struct pmu *pmu, const struct counter *counter);
void event_check_periods(struct pmu *pmu);

/* interrupt.c */
void interrupt_install(void);
/* `ago` is the cycles that the instruction which has just retired ran on after the cause. */
void interrupt_request(struct pmu *pmu, enum interrupt_line line, int ago);
void interrupt_advance(struct pmu *pmu, int instructions, int cycles);
/* Whether the branch records may freeze, or the NMI be due, within this block. */
bool interrupt_is_near(const struct pmu *pmu, const struct block *block);
/* True if an NMI is now waiting for the block to be abandoned. */
bool interrupt_deliver(struct pmu *pmu);
void interrupt_follow(struct pmu *pmu, const struct resume *resume, bool entering_nmi);
bool interrupt_busy(const struct pmu *pmu);

/* msr.c. An access returns false where the processor faults. */
void msr_define(struct pmu *pmu, struct msr msr);
void msr_define_control(struct pmu *pmu, uint32_t address, const char *name, uint64_t *slot,
			uint64_t writable);
void msr_define_data(struct pmu *pmu, uint32_t address, uint64_t *slot, uint64_t writable);
void msr_clear_status(struct pmu *pmu, const struct msr *msr, uint64_t value);
void msr_set_status(struct pmu *pmu, const struct msr *msr, uint64_t value);
uint64_t msr_value(const struct pmu *pmu, const struct msr *msr);
bool msr_is_ours(const struct pmu *pmu, uint32_t address);
bool msr_read(struct pmu *pmu, uint32_t address, uint64_t *value);
bool msr_write(struct pmu *pmu, uint32_t address, uint64_t value);
bool msr_read_counter(struct pmu *pmu, uint32_t index, uint64_t *value);

/* intel.c and amd.c. `leaf` holds QEMU's EAX, EBX, ECX and EDX, to be amended. */
void intel_define_msrs(struct pmu *pmu);
void intel_cpuid(const struct pmu *pmu, uint32_t number, uint32_t subleaf, uint32_t leaf[4]);
void amd_define_msrs(struct pmu *pmu);
void amd_cpuid(const struct pmu *pmu, uint32_t number, uint32_t leaf[4]);

/* extensions.c and privileged.c */
void extensions_define_msrs(struct pmu *pmu);
void extensions_cpuid(uint32_t number, uint32_t subleaf, uint32_t leaf[4]);
void privileged_watch(void *tb);

/* pebs.c */
void pebs_define_msrs(struct pmu *pmu);
/* Whether an overflow of this counter arms PEBS, and for how many cycles it then sees nothing. */
bool pebs_can_sample(const struct pmu *pmu, int number);
int pebs_shadow(const struct pmu *pmu, int number);
void pebs_record(struct pmu *pmu, uint64_t counters, const struct retired *last, bool store);

/* ibs.c */
void ibs_define_msrs(struct pmu *pmu);
bool ibs_enabled(const struct pmu *pmu);
bool ibs_may_tag(const struct pmu *pmu, const struct block *block);
void ibs_advance(struct pmu *pmu, const struct retired *last);

/* lbr.c */
void lbr_define_msrs(struct pmu *pmu);
bool lbr_enabled(const struct pmu *pmu);
void lbr_record(struct pmu *pmu, enum branch kind, uint64_t from, uint64_t to, bool mispredicted);
void lbr_freeze(struct pmu *pmu);
void lbr_debug_exception(struct pmu *pmu);
const struct lbr_entry *lbr_by_age(const struct pmu *pmu, unsigned int age);

/* topdown.c */
void topdown_define_msrs(struct pmu *pmu);
void topdown_advance(struct pmu *pmu, const struct retired *last);
uint64_t topdown_metrics(const struct pmu *pmu);

/* predictor.c and cache.c */
struct predictor *predictor_new(void);
bool predictor_missed(struct predictor *predictor, const struct retired *branch);
struct caches *caches_new(void);
void caches_access(unsigned int cpu, uint32_t info, uint64_t address, void *instruction);

/* log.c */
void log_init(struct log *log);
void log_clear(struct log *log);
void log_overflow(struct pmu *pmu, int source, const struct retired *last, bool precise);
void log_delivery(struct pmu *pmu, uint64_t ip);
void log_cost(struct pmu *pmu, struct nmi_cost cost);
void log_handling(struct pmu *pmu, uint64_t ip, unsigned int instructions);
void log_programming(struct pmu *pmu, struct programming programming);
void log_violation(struct pmu *pmu, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* control.c answers requests on this socket from a thread of its own. */
void control_start(int socket);

/* What a precise sample says of an address, which a broken model gets wrong. */
static inline uint64_t reported_address(uint64_t address)
{
	return settings.fault == FAULT_WRONG_ADDRESS ? address ^ 0x1040 : address;
}

static inline uint64_t reported_ip(const struct retired *last)
{
	return settings.fault == FAULT_NEXT_ADDRESS ? last->next.ip : reported_address(last->ip);
}
