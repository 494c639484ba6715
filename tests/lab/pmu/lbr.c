/*
 * Branch records. Intel's legacy LBR is a ring with a pointer to its top; the architectural one
 * and AMD's LbrV2 shift their entries, so that the first is the newest.
 */
#include <string.h>

#include "pmu.h"

enum { DEBUGCTL_LBR = 0, DEBUGCTL_FREEZE = 11, AMD_ENABLE = 6 };
enum { LEGACY_CALL_STACK = 9, ARCH_CALL_STACK = 3, FORMAT_WITH_INFO = 5, CALL_SIZE = 5 };

/* By enum branch: the architectural filter's bit, and its name for the kind. */
static const uint8_t arch_filter[] = { 16, 19, 20, 21, 18, 17, 22 };
static const uint8_t arch_type[] = { 0, 4, 3, 5, 1, 2, 8 };

static void write_depth(struct pmu *pmu, const struct msr *msr, uint64_t depth)
{
	if (!depth || depth > MAX_LBR) {
		log_violation(pmu, "LBR depth %lu is not offered", depth);
		return;
	}
	pmu->r.lbr_depth = depth;
	memset(pmu->r.lbr, 0, sizeof(pmu->r.lbr));
}

static void define_entries(struct pmu *pmu, uint32_t from, uint32_t to, uint32_t info, int stride)
{
	for (int i = 0; i < model->lbr_depth; i++) {
		msr_define_data(pmu, from + i * stride, &pmu->r.lbr[i].from, ~0ULL);
		msr_define_data(pmu, to + i * stride, &pmu->r.lbr[i].to, ~0ULL);
		if (info)
			msr_define_data(pmu, info + i, &pmu->r.lbr[i].info, ~0ULL);
	}
}

void lbr_define_msrs(struct pmu *pmu)
{
	struct registers *r = &pmu->r;

	if (model->lbr == LBR_LEGACY) {
		msr_define_control(pmu, 0x1c8, "lbr_select", &r->lbr_select, BITS(9, 0));
		msr_define_data(pmu, 0x1c9, &r->lbr_top, model->lbr_depth - 1);
		define_entries(pmu, 0x680, 0x6c0, model->lbr_format == FORMAT_WITH_INFO ? 0xdc0 : 0,
			       1);
	} else if (model->lbr == LBR_ARCH) {
		msr_define_control(pmu, 0x14ce, "lbr_ctl", &r->lbr_ctl, BITS(3, 0) | BITS(22, 16));
		msr_define(pmu, (struct msr){ 0x14cf, "lbr_depth", &r->lbr_depth,
					      .writable = BITS(5, 3), .write = write_depth });
		define_entries(pmu, 0x1500, 0x1600, 0x1200, 1);
	} else if (model->lbr == LBR_AMD) {
		msr_define_control(pmu, 0xc000010e, "lbr_select", &r->lbr_select, BITS(8, 0));
		msr_define_control(pmu, 0xc000010f, "lbr_ctl", &r->lbr_ctl, BIT(AMD_ENABLE));
		define_entries(pmu, 0xc0010300, 0xc0010301, 0, 2);
	}
}

bool lbr_enabled(const struct pmu *pmu)
{
	return model->lbr == LBR_LEGACY ? pmu->r.debugctl & BIT(DEBUGCTL_LBR)
					: pmu->r.lbr_ctl & (BIT(0) | BIT(AMD_ENABLE));
}

void lbr_freeze(struct pmu *pmu)
{
	if (!pmu->lbr_on || !(pmu->r.debugctl & BIT(DEBUGCTL_FREEZE)))
		return;
	if (model->vendor == VENDOR_INTEL && model->version < 4) {
		pmu->r.debugctl &= ~BIT(DEBUGCTL_LBR);
		pmu->lbr_on = false;
	} else {
		pmu->r.status |= BIT(STATUS_LBR_FROZEN);
	}
}

/* Intel switches the records off, so that a debugger can read them. */
void lbr_debug_exception(struct pmu *pmu)
{
	if (model->vendor != VENDOR_INTEL)
		return;
	pmu->r.debugctl &= ~BIT(DEBUGCTL_LBR);
	pmu->r.lbr_ctl &= ~BIT(0);
	pmu->lbr_on = false;
}

const struct lbr_entry *lbr_by_age(const struct pmu *pmu, unsigned int age)
{
	return &pmu->r.lbr[model->lbr == LBR_LEGACY ? (pmu->r.lbr_top - age) % pmu->r.lbr_depth
						    : age];
}

/* The privilege filter looks at where a branch ends. */
static bool wanted(const struct registers *r, enum branch kind, uint64_t to)
{
	int ring_bit = (int64_t)to < 0 ? 0 : 1;

	if (model->lbr == LBR_ARCH)
		return r->lbr_ctl & BIT(1 + ring_bit) && r->lbr_ctl & BIT(arch_filter[kind]);
	return !(r->lbr_select & (BIT(ring_bit) | BIT(2 + kind)));
}

static struct lbr_entry encode(enum branch kind, uint64_t from, uint64_t to, bool mispredicted,
			       unsigned int cycles)
{
	uint64_t flag = (uint64_t)mispredicted << 63;
	uint64_t info = flag | MIN(cycles, 0xffff);

	/* Linux trusts no more bits of AMD's addresses than the processor translates. */
	if (model->lbr == LBR_AMD)
		return (struct lbr_entry){ (from & BITS(47, 0)) | flag,
					   (to & BITS(47, 0)) | BIT(63) };
	if (model->lbr == LBR_ARCH)
		return (struct lbr_entry){ from, to,
					   info | BIT(60) | (uint64_t)arch_type[kind] << 56 };
	if (model->lbr_format == FORMAT_WITH_INFO)
		return (struct lbr_entry){ from, to, info };
	return (struct lbr_entry){ (from & BITS(60, 0)) | flag, to };
}

static void push(struct registers *r, struct lbr_entry entry)
{
	if (model->lbr == LBR_LEGACY) {
		r->lbr_top = (r->lbr_top + 1) % r->lbr_depth;
		r->lbr[r->lbr_top] = entry;
	} else {
		memmove(r->lbr + 1, r->lbr, (r->lbr_depth - 1) * sizeof(entry));
		r->lbr[0] = entry;
	}
}

static void pop(struct registers *r)
{
	if (model->lbr == LBR_LEGACY) {
		r->lbr[r->lbr_top] = (struct lbr_entry){ 0 };
		r->lbr_top = (r->lbr_top - 1) % r->lbr_depth;
	} else {
		memmove(r->lbr, r->lbr + 1, (r->lbr_depth - 1) * sizeof(*r->lbr));
		r->lbr[r->lbr_depth - 1] = (struct lbr_entry){ 0 };
	}
}

void lbr_record(struct pmu *pmu, enum branch kind, uint64_t from, uint64_t to, bool mispredicted)
{
	struct registers *r = &pmu->r;
	bool call_stack =
		r->lbr_select & BIT(LEGACY_CALL_STACK) || r->lbr_ctl & BIT(ARCH_CALL_STACK);

	if (r->status & BIT(STATUS_LBR_FROZEN) || !wanted(r, kind, to) ||
	    settings.fault == FAULT_STALE_BRANCHES)
		return;
	if (call_stack && kind == BRANCH_RETURN) {
		pop(r);
		return;
	}
	/* A call to the next instruction only fetches its address, and never returns. */
	if (call_stack && kind == BRANCH_CALL && to == from + CALL_SIZE)
		return;
	if (settings.fault == FAULT_WRONG_BRANCHES) {
		from ^= 0x1040;
		to ^= 0x1040;
	}
	push(r, encode(kind, from, to, mispredicted, pmu->cycles_since_branch));
	pmu->cycles_since_branch = 0;
}
