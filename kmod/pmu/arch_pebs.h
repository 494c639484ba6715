/* SPDX-License-Identifier: GPL-2.0 */
/* The registers and records of architectural PEBS, which replaces the debug store. */
#ifndef SEP_PMU_ARCH_PEBS_H
#define SEP_PMU_ARCH_PEBS_H

#include "cpu.h"

/* Formats 4 to 6. The rest after the time stamp is there only if we ask for it. */
struct sep_adaptive_record {
	u64 layout, ip, counters, tsc;
	struct sep_memory memory;
	u64 transaction;
};

u32 sep_arch_pebs_record_bytes(bool memory);
/* @buffer is physically contiguous and aligned to @bytes, a power of two. */
bool sep_arch_pebs_claim(struct sep_cpu *cpu, void *buffer, size_t bytes);

/* These two act on cpu->precise. The first empties the buffer and sets the reload values. */
void sep_arch_pebs_start(const struct sep_cpu *cpu, bool memory, u32 threshold);
void sep_arch_pebs_stop(const struct sep_cpu *cpu);

u32 sep_arch_pebs_written(void);
/* Translates the record at @from. Returns its size, or 0 if the @left bytes hold no whole one. */
u32 sep_arch_pebs_read(const void *from, u32 left, struct sep_adaptive_record *record);

#endif
