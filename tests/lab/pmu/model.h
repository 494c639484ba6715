/* The processors that the lab can pretend to be, and the settings that tests can change. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum vendor { VENDOR_NONE, VENDOR_INTEL, VENDOR_AMD };
enum lbr_kind { LBR_NONE, LBR_LEGACY, LBR_ARCH, LBR_AMD };
enum { PEBS_ARCHITECTURAL = 15 };
enum level { LEVEL_L1, LEVEL_L2, LEVEL_L3, LEVEL_CONTENDED, LEVEL_MEMORY, LEVELS };

/* What differs between the core types of a hybrid processor. */
struct core {
	uint32_t general, fixed; /* bitmaps of counters */
	uint32_t hybrid_id; /* CPUID 0x1A */
	int topdown_levels;
	bool frontend_register;
	uint8_t data_source[LEVELS]; /* how PEBS or IBS names each level */
	uint32_t leaf_23[6][4];
};

struct model {
	const char *name, *summary;
	const char *dump; /* begins with the signature */
	uint32_t last_leaf;
	const char *kernel; /* the lab's oldest whose perf knows it */
	enum vendor vendor;
	/* Intel's perfmon version. AMD: 0 is the legacy four, 1 the extension, 2 PerfMonV2. */
	int version;
	uint32_t leaf[4]; /* 0xA, or 0x80000022 */
	const struct core *cores[3]; /* which the CPUs take in turn */
	bool hypervisor; /* hides registers that the model number promises */
	bool meltdown_immune;
	bool offcore_registers;
	bool low_counters_only; /* memory events count on counters 0 to 3 alone */
	bool round_periods; /* Broadwell's errata on the periods of event 0x01c0 */
	bool hides_metrics; /* its big cores have topdown's register, and do not say so */
	int pebs_format;
	bool one_pebs_counter;
	bool split_latency;
	uint32_t ibs; /* leaf 0x8000001B */
	enum lbr_kind lbr;
	int lbr_format, lbr_depth;
};

enum fault {
	FAULT_NONE,
	FAULT_NO_COUNT,
	FAULT_NO_INTERRUPT,
	FAULT_WRONG_ADDRESS,
	FAULT_WRONG_BRANCHES,
	FAULT_FIRMWARE,
	FAULT_HALF_COUNT,
	FAULT_DOUBLE_COUNT,
	FAULT_NEXT_ADDRESS,
	FAULT_STALE_BRANCHES,
};

/* docs/lab.md describes each. */
struct settings {
	int skid, spread, late, stalls, detail, tally, profile, masks, away, fault;
};

extern const struct model *model;
extern struct settings settings;

const struct model *model_find(const char *name);
const struct core *model_core(int cpu);
