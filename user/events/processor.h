/* Which processor this is, as far as the choice of events and counters depends on it. */
#pragma once

#include "system/cpus.h"

/* Bits, so that a table's row can name several. Each stands for its close successors too. */
enum design {
	OTHER_INTEL = 1 << 0,
	NEHALEM = 1 << 1,
	SANDY_BRIDGE = 1 << 2,
	HASWELL = 1 << 3,
	SKYLAKE = 1 << 4,
	ICE_LAKE = 1 << 5,
	GOLDEN_COVE = 1 << 6,
	LION_COVE = 1 << 7,
	TREMONT = 1 << 8,
	GRACEMONT = 1 << 9,
	CRESTMONT = 1 << 10,
	SKYMONT = 1 << 11,
	DARKMONT = 1 << 12,
	OTHER_AMD = 1 << 13,
	BULLDOZER = 1 << 14,
	ZEN = 1 << 15,
	ZEN_4 = 1 << 16,
	ZEN_5 = 1 << 17,

	COVES = GOLDEN_COVE | LION_COVE,
	SINCE_ICE_LAKE = ICE_LAKE | COVES,
	SINCE_HASWELL = HASWELL | SKYLAKE | SINCE_ICE_LAKE,
	SINCE_SKYMONT = SKYMONT | DARKMONT,
	SINCE_GRACEMONT = GRACEMONT | CRESTMONT | SINCE_SKYMONT,
	SMALL_CORES = TREMONT | SINCE_GRACEMONT,
	ANY_INTEL = OTHER_AMD - 1,
	SINCE_ZEN_4 = ZEN_4 | ZEN_5,
	ANY_ZEN = ZEN | SINCE_ZEN_4,
	ANY_AMD = OTHER_AMD | BULLDOZER | ANY_ZEN,
};

enum { MOST_CORE_TYPES = 4 };
/* The top byte of a core type's `id`. */
enum { SMALL_CORE = 0x20, BIG_CORE = 0x40 };

struct core_type {
	const char *name; /* "P-core", "E-core" or "LP-core"; NULL unless the processor is hybrid */
	const char *pmu; /* the kernel's name for its PMU */
	uint32_t perf_type; /* that PMU's number */
	uint32_t id; /* EAX of CPUID leaf 0x1a on a hybrid processor, if it could be read */
	enum design design;
	bool lacks_l3;
	struct cpus cpus; /* on a hybrid processor */
};

struct processor {
	char vendor[13];
	unsigned family, model, stepping;
	unsigned signature; /* those three, as CPUID packs them */
	bool is_virtual;
	bool has_slots_counter; /* the fixed one, which a hypervisor may hide with topdown's
				   register */
	unsigned type_count; /* more than one on a hybrid processor, the biggest first */
	struct core_type types[MOST_CORE_TYPES];
};

#define PMU_DIRECTORY "/sys/bus/event_source/devices"

const struct processor *processor_here(void);

/* Whether it fits a pattern of a mapfile.csv, such as "GenuineIntel-6-55-[0-4]". */
bool processor_matches(const char *pattern);

/* Makes processor_here() another, for listing events. False if `id` is not VENDOR-FAMILY-MODEL. */
bool processor_assume(const char *id, unsigned type_count);

/* The position in `types` of a CPU's. */
unsigned processor_type_of(const struct processor *processor, uint32_t cpu);
