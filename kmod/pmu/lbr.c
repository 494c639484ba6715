// SPDX-License-Identifier: GPL-2.0
#include <linux/bitops.h>

#include "pmu/claim.h"
#include "pmu/lbr.h"
#include "pmu/msr.h"

#define LEGACY_FILTER 0x1c8
#define LEGACY_NEWEST 0x1c9
#define LEGACY_FROM 0x680
#define LEGACY_TO 0x6c0
#define LEGACY_INFO 0xdc0
#define LEGACY_FORMAT_MSR 0x345
#define LEGACY_FORMAT GENMASK_ULL(5, 0)
/* A set bit drops that kind of branch, in AMD's filter too. */
#define DROP_KERNEL BIT_ULL(0)
#define DROP_ALL_BUT_CALLS_AND_RETURNS (BIT_ULL(2) | GENMASK_ULL(8, 6))
#define LEGACY_CALL_STACK BIT_ULL(9)

#define ARCH_CONTROL 0x14ce
#define ARCH_DEPTH 0x14cf
#define ARCH_INFO 0x1200
#define ARCH_FROM 0x1500
#define ARCH_TO 0x1600
#define ARCH_INFO_TIMED BIT_ULL(60)
#define ARCH_ENABLE BIT_ULL(0)
#define ARCH_KERNEL BIT_ULL(1)
#define ARCH_USER BIT_ULL(2)
#define ARCH_CALL_STACK BIT_ULL(3)
#define ARCH_ALL_KINDS GENMASK_ULL(22, 16)
#define ARCH_CALLS_AND_RETURNS GENMASK_ULL(21, 19)

/* Wherever it is kept, on AMD too. */
#define MISPREDICTED BIT_ULL(63)
#define INFO_CYCLES GENMASK_ULL(15, 0)

#define AMD_FILTER 0xc000010e
#define AMD_CONTROL 0xc000010f
#define AMD_ENABLE BIT_ULL(6)
#define AMD_FROM(n) (0xc0010300 + 2 * (n))
#define AMD_TO(n) (AMD_FROM(n) + 1)
#define AMD_TO_WRONG BIT_ULL(61)
#define AMD_TO_VALID BIT_ULL(63)

/* Call stacks must not freeze: an interrupt near a call could then unbalance them. */
static bool freezes(const struct sep_cpu *cpu)
{
	return cpu->pmu.lbr_freezes && !(cpu->wanted & SEP_WANT_CALL_STACK);
}

/* Records that do not freeze would be full of the NMI handler's own branches. */
static bool records_kernel(const struct sep_cpu *cpu)
{
	return freezes(cpu) && cpu->counts_kernel;
}

static u64 drop_filter(const struct sep_cpu *cpu)
{
	if (cpu->wanted & SEP_WANT_CALL_STACK)
		return DROP_KERNEL | DROP_ALL_BUT_CALLS_AND_RETURNS | LEGACY_CALL_STACK;
	return records_kernel(cpu) ? 0 : DROP_KERNEL;
}

static u64 arch_control(const struct sep_cpu *cpu)
{
	if (cpu->wanted & SEP_WANT_CALL_STACK)
		return ARCH_ENABLE | ARCH_USER | ARCH_CALL_STACK | ARCH_CALLS_AND_RETURNS;
	return ARCH_ENABLE | ARCH_USER | ARCH_ALL_KINDS | (records_kernel(cpu) ? ARCH_KERNEL : 0);
}

/* The kernel owns the rest of that register. perf leaves the freeze bit set when it has done. */
static u64 debug_control_bits(const struct sep_cpu *cpu)
{
	return (cpu->pmu.lbr == SEP_LBR_LEGACY ? DEBUG_CONTROL_LBR : 0) |
	       (cpu->pmu.lbr_freezes ? DEBUG_CONTROL_FREEZE_LBR : 0);
}

static bool save_and_write(struct sep_cpu *cpu, u32 msr, u64 value)
{
	return sep_pmu_save(cpu, msr) && sep_try_write_msr(msr, value) &&
	       sep_read_msr(msr) == value;
}

static bool claim_registers(struct sep_cpu *cpu)
{
	unsigned int depth = cpu->pmu.info.branch_depth;
	u64 value;

	switch (cpu->pmu.lbr) {
	case SEP_LBR_LEGACY:
		return sep_try_read_msr(LEGACY_TO + depth - 1, &value) &&
		       sep_pmu_save(cpu, LEGACY_NEWEST) &&
		       save_and_write(cpu, LEGACY_FILTER, drop_filter(cpu));
	case SEP_LBR_ARCHITECTURAL:
		return sep_pmu_save(cpu, ARCH_CONTROL) && save_and_write(cpu, ARCH_DEPTH, depth);
	case SEP_LBR_AMD:
		return sep_pmu_save_bits(cpu, AMD_CONTROL, AMD_ENABLE) &&
		       save_and_write(cpu, AMD_FILTER, drop_filter(cpu));
	default:
		return false;
	}
}

/* A hypervisor may leave out the third register of each record. */
static enum sep_lbr_detail find_detail(const struct sep_pmu *pmu)
{
	u64 format, info;

	if (pmu->lbr == SEP_LBR_AMD)
		return SEP_LBR_FLAG_IN_FROM;
	if (pmu->lbr == SEP_LBR_ARCHITECTURAL)
		return sep_cpuid(0x1c, 0).ecx & BIT(0) ? SEP_LBR_INFO : SEP_LBR_BARE;
	if (!sep_try_read_msr(LEGACY_FORMAT_MSR, &format))
		return SEP_LBR_BARE;
	switch (format & LEGACY_FORMAT) {
	case 3:
	case 4:
		return SEP_LBR_FLAG_IN_FROM;
	case 6:
		return SEP_LBR_CYCLES_IN_TO;
	case 5:
	case 7:
		return sep_try_read_msr(LEGACY_INFO + pmu->info.branch_depth - 1, &info)
			       ? SEP_LBR_INFO
			       : SEP_LBR_BARE;
	default:
		return SEP_LBR_BARE;
	}
}

int sep_lbr_claim(struct sep_cpu *cpu)
{
	u64 bits = debug_control_bits(cpu);

	if (!(cpu->wanted & SEP_WANT_LBR))
		return 0;
	if (!claim_registers(cpu) || (bits && !sep_pmu_save_bits(cpu, DEBUG_CONTROL, bits)))
		return sep_pmu_refuse(cpu, -EOPNOTSUPP, "the branch records do not work here");
	/* Calls are read at every switch of task, and need no more than their addresses. */
	cpu->pmu.lbr_detail = find_detail(&cpu->pmu);
	if (cpu->wanted & SEP_WANT_CALL_STACK && cpu->pmu.lbr_detail == SEP_LBR_INFO)
		cpu->pmu.lbr_detail = SEP_LBR_BARE;
	return 0;
}

static void set_running(const struct sep_cpu *cpu, bool on)
{
	u64 bits = debug_control_bits(cpu);
	u64 set = freezes(cpu) ? bits : bits & ~DEBUG_CONTROL_FREEZE_LBR;

	if (!(cpu->wanted & SEP_WANT_LBR))
		return;
	if (bits)
		sep_change_msr(DEBUG_CONTROL, bits, on ? set : 0);
	if (cpu->pmu.lbr == SEP_LBR_ARCHITECTURAL)
		sep_write_msr(ARCH_CONTROL, on ? arch_control(cpu) : 0);
	else if (cpu->pmu.lbr == SEP_LBR_AMD)
		sep_change_msr(AMD_CONTROL, AMD_ENABLE, on ? AMD_ENABLE : 0);
}

void sep_lbr_start(const struct sep_cpu *cpu)
{
	set_running(cpu, true);
}

void sep_lbr_revive(const struct sep_cpu *cpu)
{
	bool legacy = cpu->pmu.lbr == SEP_LBR_LEGACY;

	/* Before version 4, freezing switches them off too, and every sample starts them again. */
	if (!(cpu->wanted & SEP_WANT_LBR) || cpu->pmu.lbr == SEP_LBR_AMD ||
	    (freezes(cpu) && cpu->pmu.info.version < 4))
		return;
	if (legacy ? sep_read_msr(DEBUG_CONTROL) & DEBUG_CONTROL_LBR
		   : sep_read_msr(ARCH_CONTROL) & ARCH_ENABLE)
		return;
	sep_lbr_write(&cpu->pmu, NULL, 0);
	sep_lbr_start(cpu);
}

/* Reading ends at an empty record, so emptying the newest hides them all. */
void sep_lbr_cut(const struct sep_pmu *pmu)
{
	if (pmu->lbr == SEP_LBR_LEGACY)
		sep_write_msr(LEGACY_FROM + sep_read_msr(LEGACY_NEWEST) % pmu->info.branch_depth,
			      0);
	else
		sep_write_msr(pmu->lbr == SEP_LBR_AMD ? AMD_TO(0) : ARCH_FROM, 0);
}

void sep_lbr_stop(const struct sep_cpu *cpu)
{
	sep_lbr_revive(cpu);
	set_running(cpu, false);
}

/* Some formats keep flags in an address's top bits, and AMD may leave those below them clear. */
static u64 address_in(u64 value)
{
	return sign_extend64(value, boot_cpu_data.x86_virt_bits - 1);
}

static u32 prediction_in(u64 value)
{
	return value & MISPREDICTED ? SEP_BRANCH_MISPREDICTED : SEP_BRANCH_PREDICTED;
}

static struct sep_branch read_intel_slot(const struct sep_pmu *pmu, unsigned int slot, u64 from)
{
	bool legacy = pmu->lbr == SEP_LBR_LEGACY;
	struct sep_branch branch = { .from = address_in(from),
				     .to = sep_read_msr((legacy ? LEGACY_TO : ARCH_TO) + slot) };

	if (pmu->lbr_detail == SEP_LBR_INFO) {
		u64 info = sep_read_msr((legacy ? LEGACY_INFO : ARCH_INFO) + slot);

		branch.flags = prediction_in(info);
		branch.cycles = legacy || info & ARCH_INFO_TIMED ? info & INFO_CYCLES : 0;
	} else if (pmu->lbr_detail != SEP_LBR_BARE) {
		branch.flags = prediction_in(from);
	}
	if (pmu->lbr_detail == SEP_LBR_CYCLES_IN_TO) {
		branch.cycles = branch.to >> 48;
		branch.to = sign_extend64(branch.to, 47);
	}
	return branch;
}

static unsigned int read_intel(const struct sep_pmu *pmu, struct sep_branch *branches,
			       unsigned int most)
{
	bool legacy = pmu->lbr == SEP_LBR_LEGACY;
	unsigned int newest = legacy ? sep_read_msr(LEGACY_NEWEST) : 0, count;

	for (count = 0; count < most; count++) {
		unsigned int slot = legacy ? (newest - count) % pmu->info.branch_depth : count;
		u64 from = sep_read_msr((legacy ? LEGACY_FROM : ARCH_FROM) + slot);

		if (!from)
			break;
		branches[count] = read_intel_slot(pmu, slot, from);
	}
	return count;
}

static unsigned int read_amd(const struct sep_pmu *pmu, struct sep_branch *branches,
			     unsigned int most)
{
	unsigned int count = 0;

	for (unsigned int slot = 0; slot < pmu->info.branch_depth && count < most; slot++) {
		u64 to = sep_read_msr(AMD_TO(slot)), from;

		if (!to)
			break;
		/* Without the valid bit the branch was on a path that the processor abandoned. */
		if (!(to & AMD_TO_VALID) || to & AMD_TO_WRONG)
			continue;
		from = sep_read_msr(AMD_FROM(slot));
		branches[count++] = (struct sep_branch){ .from = address_in(from),
							 .to = address_in(to),
							 .flags = prediction_in(from) };
	}
	return count;
}

unsigned int sep_lbr_read(const struct sep_pmu *pmu, struct sep_branch *branches, unsigned int most)
{
	most = min_t(unsigned int, most, pmu->info.branch_depth);
	return pmu->lbr == SEP_LBR_AMD ? read_amd(pmu, branches, most)
				       : read_intel(pmu, branches, most);
}

void sep_lbr_write(const struct sep_pmu *pmu, const struct sep_branch *branches, unsigned int count)
{
	unsigned int depth = pmu->info.branch_depth;

	if (pmu->lbr == SEP_LBR_ARCHITECTURAL) {
		sep_write_msr(ARCH_DEPTH, depth); /* which clears them */
		for (unsigned int i = 0; i < count; i++) {
			sep_write_msr(ARCH_FROM + i, branches[i].from);
			sep_write_msr(ARCH_TO + i, branches[i].to);
		}
		return;
	}
	for (unsigned int i = 0; i < depth; i++) {
		unsigned int slot = depth - 1 - i;
		struct sep_branch branch = i < count ? branches[i] : (struct sep_branch){};

		if (pmu->lbr == SEP_LBR_AMD) {
			sep_write_msr(AMD_TO(slot), 0);
			continue;
		}
		sep_write_msr(LEGACY_FROM + slot, branch.from);
		if (branch.from)
			sep_write_msr(LEGACY_TO + slot, branch.to);
	}
	if (pmu->lbr == SEP_LBR_LEGACY)
		sep_write_msr(LEGACY_NEWEST, depth - 1);
}
