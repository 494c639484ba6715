/* Architectural PEBS: set up for each counter, and written to a buffer at a physical address. */
#include "pebs.h"

/* A counter's setting and a record's header name the groups by the same bits. */
#define GROUP_BRANCHES BITS(41, 40)
#define GROUP_XMM BIT(49)
#define GROUP_REGISTERS BIT(61)
#define GROUP_MEMORY BIT(62)
#define GROUP_BASIC BIT(63)
#define HEADER_64_BIT BIT(30)
#define HEADER_CONTINUED BIT(31)
#define SETTING_RELOAD BITS(31, 0)
#define SETTING_ENABLE BIT(63)

#define BASE_ORDER BITS(3, 0)
#define BASE_ADDRESS BITS(51, 12)
#define INDEX_OFFSET BITS(26, 4)
#define INDEX_FULL BIT(31)
#define INDEX_INTERRUPT BIT(32)
#define INDEX_THRESHOLD BITS(58, 36)

/* Linux reads records in fragments, and does not say when they come. Here one in this many does. */
enum { SPLIT_EVERY = 8 };

/* The rest of the model knows which counters are precise from the older register. */
static void write_setting(struct pmu *pmu, const struct msr *msr, uint64_t value)
{
	uint64_t counter = BIT(msr->slot - pmu->r.pebs_setting);

	*msr->slot = value;
	pmu->r.pebs_enable &= ~counter;
	pmu->r.pebs_enable |= value & SETTING_ENABLE ? counter : 0;
}

void arch_pebs_define_msrs(struct pmu *pmu)
{
	const uint32_t *counters = pmu->core->leaf_23[5];
	uint64_t groups = (uint64_t)pmu->core->leaf_23[4][1] << 32;

	msr_define_control(pmu, 0x3f4, "pebs_base", &pmu->r.pebs_base, BASE_ADDRESS | BASE_ORDER);
	/* Linux writes this one from a variable whose reserved bits it has not set. */
	msr_define_control(pmu, 0x3f5, "pebs_index", &pmu->r.pebs_index, ~0ULL);
	for_each_set_bit(i, counters[0] | (uint64_t)counters[2] << FIXED)
		msr_define(pmu,
			   (struct msr){ 0x1903 + 4 * i, g_strdup_printf("pebs_setting%lu", i),
					 &pmu->r.pebs_setting[i], .write = write_setting,
					 .writable = SETTING_ENABLE | groups | SETTING_RELOAD });
}

static void pad(struct record *record, int words)
{
	while (words--)
		put(record, 0);
}

static size_t begin_fragment(struct record *record, uint64_t header)
{
	put(record, header);
	pad(record, 1);
	return record->length - 2;
}

static void end_fragment(struct record *record, size_t start)
{
	record->words[start] |= (record->length - start) * sizeof(uint64_t);
}

static void put_groups(struct record *record, const struct pmu *pmu, uint64_t groups,
		       const struct retired *last, bool store)
{
	unsigned int branches = (groups & GROUP_BRANCHES) >> 40;

	if (groups & GROUP_MEMORY) {
		struct record memory = { 0 };

		put_memory(&memory, pmu, last, store);
		put(record, memory.words[0]);
		pad(record, 4);
		put(record, memory.words[1]);
		put(record, memory.words[2]);
		pad(record, 1);
	}
	if (groups & GROUP_REGISTERS) {
		put_registers(record, pmu, &last->next);
		pad(record, 2);
	}
	if (groups & GROUP_XMM) {
		pad(record, 2);
		put_xmm(record, pmu);
	}
	if (branches) {
		pad(record, 1);
		put(record, pmu->r.lbr_ctl);
		put(record, pmu->r.lbr_depth);
		pad(record, 3);
		put_branches(record, pmu, branches == 3 ? pmu->r.lbr_depth : 8 * branches);
	}
}

static void append(struct pmu *pmu, const struct record *record)
{
	struct registers *r = &pmu->r;
	uint64_t size = record->length * sizeof(uint64_t), offset = r->pebs_index & INDEX_OFFSET;

	if (!(r->pebs_base & BASE_ADDRESS)) {
		log_violation(pmu, "PEBS has no buffer");
	} else if (r->pebs_index & INDEX_FULL ||
		   offset + size > 4096 * BIT(r->pebs_base & BASE_ORDER)) {
		r->pebs_index |= INDEX_FULL;
		pmu->log.statistics.pebs_dropped++;
	} else {
		machine_write((r->pebs_base & BASE_ADDRESS) + offset, record->words, size);
		r->pebs_index += size;
		pmu->log.statistics.pebs_records++;
	}
	if (r->pebs_index & INDEX_INTERRUPT &&
	    (r->pebs_index & INDEX_OFFSET) >= (r->pebs_index & INDEX_THRESHOLD) >> 32) {
		r->status |= BIT(STATUS_ARCH_PEBS);
		interrupt_request(pmu, LINE_COUNTERS, 0);
	}
}

void arch_pebs_record(struct pmu *pmu, uint64_t counters, const struct retired *last, bool store)
{
	bool split = pmu->log.statistics.pebs_records % SPLIT_EVERY == SPLIT_EVERY - 1;
	struct record record = { 0 };
	uint64_t groups = 0;
	size_t start;

	for_each_set_bit(i, counters) {
		groups |= pmu->r.pebs_setting[i] &
			  (GROUP_MEMORY | GROUP_REGISTERS | GROUP_XMM | GROUP_BRANCHES);
		pmu->r.count[i] = (pmu->r.pebs_setting[i] | ~SETTING_RELOAD) & COUNTER_MASK;
	}
	start = begin_fragment(&record,
			       GROUP_BASIC | HEADER_64_BIT | (split ? HEADER_CONTINUED : groups));
	put(&record, reported_ip(last));
	put(&record, counters);
	put(&record, vcpu_tsc(&pmu->vcpu));
	pad(&record, 3);
	if (split) {
		end_fragment(&record, start);
		/* An empty fragment is padding, and continues without saying so. */
		end_fragment(&record, begin_fragment(&record, 0));
		start = begin_fragment(&record, HEADER_64_BIT | groups);
	}
	put_groups(&record, pmu, groups, last, store);
	end_fragment(&record, start);
	append(pmu, &record);
}
