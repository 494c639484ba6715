/* What both kinds of PEBS put in their records. */
#pragma once
#include "pmu.h"

enum { XMM_REGISTERS = 16 };

struct record {
	uint64_t words[64 + 2 * XMM_REGISTERS + 3 * MAX_LBR];
	size_t length;
};

static inline void put(struct record *record, uint64_t word)
{
	record->words[record->length++] = word;
}

/* pebs.c */
void put_registers(struct record *record, const struct pmu *pmu, const struct resume *next);
/* Three words: the address, the source and the latency. */
void put_memory(struct record *record, const struct pmu *pmu, const struct retired *last,
		bool store);
void put_xmm(struct record *record, const struct pmu *pmu);
void put_branches(struct record *record, const struct pmu *pmu, unsigned int count);

/* arch_pebs.c */
enum { STATUS_ARCH_PEBS = 54 };

void arch_pebs_define_msrs(struct pmu *pmu);
void arch_pebs_record(struct pmu *pmu, uint64_t counters, const struct retired *last, bool store);
