/* AMD's instruction-based sampling of ops. One instruction is one op. */
#include "pmu.h"

enum { CTL_MISSES_ONLY = 16, CTL_ENABLE = 17, CTL_VALID = 18, CTL_COUNT_OPS = 19, CTL_COUNT = 32 };

static uint64_t period(const struct pmu *pmu)
{
	return (pmu->r.ibs_ctl & 0xffff) << 4 | (pmu->r.ibs_ctl & BITS(26, 20));
}

static uint64_t read_control(const struct pmu *pmu)
{
	return pmu->r.ibs_ctl | pmu->r.count[IBS_SOURCE] << CTL_COUNT;
}

static void write_control(struct pmu *pmu, const struct msr *msr, uint64_t value)
{
	pmu->r.ibs_ctl = (uint32_t)value;
	pmu->r.count[IBS_SOURCE] = value >> CTL_COUNT;
	pmu->tag_left = 0;
}

void ibs_define_msrs(struct pmu *pmu)
{
	struct registers *r = &pmu->r;
	uint64_t writable = BITS(26, 0) | BITS(58, CTL_COUNT);

	if (!model->ibs)
		return;
	if (model->version < 2)
		writable &= ~BIT(CTL_MISSES_ONLY);
	msr_define(pmu, (struct msr){ 0xc0011033, "ibs_ctl", .read = read_control,
				      .writable = writable, .write = write_control });
	for (int i = 0; i < 3; i++) {
		msr_define_data(pmu, 0xc0011030 + i, &r->ibs_fetch[i], ~0ULL);
		msr_define_data(pmu, 0xc0011035 + i, &r->ibs_data[i], ~0ULL);
	}
	msr_define_data(pmu, 0xc0011034, &r->ibs_ip, ~0ULL);
	msr_define_data(pmu, 0xc0011038, &r->ibs_linear, ~0ULL);
	msr_define_data(pmu, 0xc0011039, &r->ibs_physical, ~0ULL);
	msr_define_data(pmu, 0xc001103b, &r->ibs_target, ~0ULL);
	/* The interrupt goes through the first extended LVT entry. */
	msr_define(pmu, (struct msr){ 0xc001103a, .constant = BIT(8) });
}

/* Counting waits while a sample is unread. */
bool ibs_enabled(const struct pmu *pmu)
{
	return (pmu->r.ibs_ctl & (BIT(CTL_ENABLE) | BIT(CTL_VALID))) == BIT(CTL_ENABLE) &&
	       period(pmu);
}

static enum signal counted(const struct pmu *pmu)
{
	return pmu->r.ibs_ctl & BIT(CTL_COUNT_OPS) ? INSTRUCTIONS : CYCLES;
}

bool ibs_may_tag(const struct pmu *pmu, const struct block *block)
{
	if (pmu->tag_left)
		return pmu->tag_left < (int)block->length;
	return pmu->r.count[IBS_SOURCE] + signal_reach(counted(pmu), block) >= period(pmu);
}

static void describe_branch(struct registers *r, const struct retired *op)
{
	enum branch kind = op->instruction->branch;

	r->ibs_target = op->taken ? op->next.ip : 0;
	if (kind != BRANCH_NONE)
		r->ibs_data[0] |= BIT(37) | (uint64_t)op->mispredicted << 36 |
				  (uint64_t)op->taken << 35 |
				  (uint64_t)(kind == BRANCH_RETURN) << 34;
}

static void describe_access(struct pmu *pmu, const struct retired *op, const struct access *access)
{
	struct registers *r = &pmu->r;
	uint64_t data = op->load.valid | op->store.valid << 1 | op->instruction->locked << 15 |
			BIT(17) | BIT(18) | (access->size_shift + 1) << 22;

	if (access->level != LEVEL_L1)
		data |= BIT(7) | (op->load.valid ? (uint64_t)access->latency << 32 : 0);
	if (access->level > LEVEL_L2)
		data |= BIT(20);
	/* The data source is known for loads alone. Its hit state is 0 for a modified line. */
	if (op->load.valid)
		r->ibs_data[1] = pmu->core->data_source[access->level] | (access->level == LEVEL_L3)
										 << 5;
	r->ibs_data[2] = data;
	r->ibs_linear = reported_address(access->address);
	r->ibs_physical = vcpu_physical(&pmu->vcpu, access->address);
}

/*
 * When the count expires, the tag goes to the next op to be dispatched, which is a window ahead of
 * the one that is retiring. If a branch between them was mispredicted, that op never retires.
 */
static bool tagged_op_retires(struct pmu *pmu, const struct retired *last)
{
	uint64_t *count = &pmu->r.count[IBS_SOURCE];

	if (pmu->tag_left) {
		pmu->tag_left = MAX(pmu->tag_left - (int)pmu->signals[INSTRUCTIONS], 0);
	} else {
		*count = MIN(*count + pmu->signals[counted(pmu)], period(pmu));
		if (*count < period(pmu))
			return false;
		pmu->tag_left = pipeline.window;
	}
	if (pmu->tag_left && !last->mispredicted)
		return false;
	*count = 0;

	bool dropped = pmu->tag_left;

	pmu->tag_left = 0;
	return !dropped;
}

void ibs_advance(struct pmu *pmu, const struct retired *last)
{
	const struct access *access = last->load.valid ? &last->load : &last->store;
	uint64_t cycles =
		last->instruction->signals[CYCLES] + (access->valid ? access->latency : 0);
	struct registers *r = &pmu->r;

	if (!tagged_op_retires(pmu, last))
		return;
	if (r->ibs_ctl & BIT(CTL_MISSES_ONLY) && !(access->valid && access->level == LEVEL_MEMORY))
		return;
	r->ibs_ctl |= BIT(CTL_VALID);
	r->ibs_ip = reported_ip(last);
	r->ibs_data[0] = cycles << 16 | 1;
	r->ibs_data[1] = r->ibs_data[2] = 0;
	describe_branch(r, last);
	if (access->valid)
		describe_access(pmu, last, access);
	pmu->ibs_on = false;
	pmu->log.statistics.ibs_samples++;
	log_overflow(pmu, IBS_SOURCE, last, false);
	interrupt_request(pmu, LINE_IBS, 0);
}
