/* Register accesses. A reserved bit or a register that the model lacks is a fault and is logged. */
#include "pmu.h"

struct range {
	uint32_t first, last;
};

enum { RDPMC_FIXED = 30, RDPMC_METRICS = 29 };

/* Where some processor, of either vendor, has PMU registers. */
/* clang-format off */
static const struct range pmu_ranges[] = {
	{ 0x40, 0x47 }, { 0x60, 0x67 },
	{ 0xc1, 0xcc }, { 0x186, 0x197 }, { 0x1a6, 0x1a7 }, { 0x1c8, 0x1c9 }, { 0x309, 0x318 },
	{ 0x329, 0x329 }, { 0x345, 0x345 }, { 0x38d, 0x392 }, { 0x3f1, 0x3f7 }, { 0x4c1, 0x4cf },
	{ 0x600, 0x600 }, { 0x680, 0x69f }, { 0x6c0, 0x6df }, { 0xdc0, 0xddf }, { 0x1200, 0x121f },
	{ 0x14ce, 0x14cf }, { 0x1500, 0x151f }, { 0x1600, 0x161f }, { 0x1900, 0x19ff },
	{ 0xc000010e, 0xc000010f }, { 0xc0000300, 0xc0000303 }, { 0xc0010000, 0xc0010007 },
	{ 0xc0010200, 0xc001021f }, { 0xc0010300, 0xc001033f }, { 0xc0011030, 0xc001103e },
};
/* clang-format on */

void msr_define(struct pmu *pmu, struct msr msr)
{
	g_hash_table_insert(pmu->msrs, GUINT_TO_POINTER(msr.address), g_memdup2(&msr, sizeof(msr)));
}

void msr_define_control(struct pmu *pmu, uint32_t address, const char *name, uint64_t *slot,
			uint64_t writable)
{
	msr_define(pmu, (struct msr){ address, name, slot, .writable = writable });
}

void msr_define_data(struct pmu *pmu, uint32_t address, uint64_t *slot, uint64_t writable)
{
	msr_define_control(pmu, address, NULL, slot, writable);
}

void msr_clear_status(struct pmu *pmu, const struct msr *msr, uint64_t value)
{
	pmu->r.status &= ~value;
}

void msr_set_status(struct pmu *pmu, const struct msr *msr, uint64_t value)
{
	pmu->r.status |= value;
}

uint64_t msr_value(const struct pmu *pmu, const struct msr *msr)
{
	if (msr->read)
		return msr->read(pmu);
	return msr->slot ? *msr->slot : msr->constant;
}

bool msr_is_ours(const struct pmu *pmu, uint32_t address)
{
	if (g_hash_table_contains(pmu->msrs, GUINT_TO_POINTER(address)))
		return true;
	for (size_t i = 0; i < G_N_ELEMENTS(pmu_ranges); i++)
		if (address >= pmu_ranges[i].first && address <= pmu_ranges[i].last)
			return true;
	return false;
}

/* Under a hypervisor only trying tells what exists, so there a fault is not an offence. */
static const struct msr *find(struct pmu *pmu, uint32_t address)
{
	const struct msr *msr = g_hash_table_lookup(pmu->msrs, GUINT_TO_POINTER(address));

	if (!msr && !model->hypervisor)
		log_violation(pmu, "MSR %#x does not exist on this processor", address);
	return msr;
}

bool msr_read(struct pmu *pmu, uint32_t address, uint64_t *value)
{
	const struct msr *msr = find(pmu, address);

	if (msr)
		*value = msr_value(pmu, msr);
	return msr;
}

bool msr_write(struct pmu *pmu, uint32_t address, uint64_t value)
{
	const struct msr *msr = find(pmu, address);

	if (!msr)
		return false;
	if (!msr->writable || value & ~msr->writable) {
		log_violation(pmu, "%#lx written to MSR %#x, whose writable bits are %#lx", value,
			      address, msr->writable);
		return false;
	}
	if (msr->write)
		msr->write(pmu, msr, value);
	else if (msr->slot)
		*msr->slot = value;
	if (msr->slot >= pmu->r.count && msr->slot < pmu->r.count + FIXED)
		pmu->unchecked_periods |= BIT(msr->slot - pmu->r.count);
	if (msr->name)
		counters_update(pmu);
	event_check_periods(pmu);
	return true;
}

bool msr_read_counter(struct pmu *pmu, uint32_t index, uint64_t *value)
{
	bool fixed = index & BIT(RDPMC_FIXED);
	uint32_t number = index & ~BIT(RDPMC_FIXED);

	if (index == BIT(RDPMC_METRICS) && pmu->core->topdown_levels) {
		*value = topdown_metrics(pmu);
		return true;
	}
	if (number >= FIXED || !((fixed ? pmu->core->fixed : pmu->core->general) & BIT(number))) {
		log_violation(pmu, "RDPMC of counter %#x, which does not exist", index);
		return false;
	}
	*value = pmu->r.count[number + (fixed ? FIXED : 0)];
	return true;
}
