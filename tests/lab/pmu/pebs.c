/* Intel's precise sampling, formats 2 to 6: records written to the guest's debug store. */
#include <string.h>

#include "pebs.h"

enum { DS_BUFFER = 0x20, DS_INDEX = 0x28, DS_RELOAD = 0x40 };
enum { GROUP_MEMORY = 1, GROUP_REGISTERS = 2, GROUP_XMM = 4, GROUP_BRANCHES = 8 };
enum { SELECT_ADAPTIVE = 34 };

struct buffer {
	uint64_t base, index, maximum, threshold;
};

void pebs_define_msrs(struct pmu *pmu)
{
	bool adaptive = model->pebs_format >= 4;
	uint64_t high = adaptive ? pmu->core->fixed : pmu->core->general;

	if (!model->pebs_format)
		return;
	msr_define_control(pmu, 0x600, "ds_area", &pmu->r.ds_area, ~0ULL);
	if (pmu->core->data_source[LEVEL_L1])
		msr_define_control(pmu, 0x3f6, "latency_threshold", &pmu->r.latency_threshold,
				   0xffff);
	if (model->pebs_format == PEBS_ARCHITECTURAL) {
		arch_pebs_define_msrs(pmu);
		return;
	}
	msr_define_control(pmu, 0x3f1, "pebs_enable", &pmu->r.pebs_enable,
			   model->one_pebs_counter ? 1 : pmu->core->general | high << 32);
	if (adaptive)
		msr_define_control(pmu, 0x3f2, "pebs_config", &pmu->r.pebs_config,
				   BITS(3, 0) | BITS(31, 24));
}

/* On big cores before Ice Lake, PEBS is for retirement events, and for branches by kind only. */
bool pebs_can_sample(const struct pmu *pmu, int number)
{
	if (model->pebs_format >= 4 || model->one_pebs_counter)
		return true;

	uint8_t event = pmu->r.select[number], mask = pmu->r.select[number] >> 8;

	return number < 4 && event >= 0xc0 && event <= 0xd4 &&
	       (mask || (event != 0xc4 && event != 0xc5));
}

/* Precise distribution foresees the overflow. Golden Cove gave it to general counter 0 too. */
int pebs_shadow(const struct pmu *pmu, int number)
{
	bool distributed = model->pebs_format < 4
				   ? (pmu->r.select[number] & 0xffff) == 0x01c0
				   : number == FIXED || (!number && model->split_latency);

	return distributed ? 0 : pipeline.shadow;
}

/* The registers are those after the instruction. */
void put_registers(struct record *record, const struct pmu *pmu, const struct resume *next)
{
	static const int old_order[] = { RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP };

	put(record, next->interrupted ? next->flags : vcpu_flags(&pmu->vcpu));
	put(record, next->ip);
	for (int i = 0; i < 16; i++) {
		int number = i < 8 && model->pebs_format < 4 ? old_order[i] : i;

		put(record, number == RSP ? next->sp : pmu->vcpu.registers->general[number]);
	}
}

void put_memory(struct record *record, const struct pmu *pmu, const struct retired *last,
		bool store)
{
	const struct access *access = store || !last->load.valid ? &last->store : &last->load;
	uint64_t source = pmu->core->data_source[access->level];
	uint64_t latency = access->latency;

	/* Older cores say of a store only whether it hit the first level. */
	if (store && !model->split_latency) {
		source = access->level == LEVEL_L1;
		latency = 0;
	}
	if (model->split_latency)
		latency |= latency << 32;
	put(record, access->valid ? reported_address(access->address) : 0);
	put(record, access->valid ? source | last->instruction->locked << 5 : 0);
	put(record, access->valid ? latency : 0);
}

void put_xmm(struct record *record, const struct pmu *pmu)
{
	for (int i = 0; i < XMM_REGISTERS; i++, record->length += 2)
		vcpu_xmm(&pmu->vcpu, i, &record->words[record->length]);
}

void put_branches(struct record *record, const struct pmu *pmu, unsigned int count)
{
	for (unsigned int age = 0; age < count; age++, record->length += 3)
		memcpy(&record->words[record->length], lbr_by_age(pmu, age),
		       sizeof(struct lbr_entry));
}

static void compose_fixed(struct record *record, const struct pmu *pmu, uint64_t counters,
			  const struct retired *last, bool store)
{
	put_registers(record, pmu, &last->next);
	put(record, model->pebs_format == 2 ? counters | pmu->r.status : counters);
	put_memory(record, pmu, last, store);
	put(record, reported_ip(last));
	put(record, 0);
	if (model->pebs_format == 3)
		put(record, vcpu_tsc(&pmu->vcpu));
}

static uint64_t groups_wanted(const struct pmu *pmu, uint64_t counters)
{
	for_each_set_bit(i, counters)
		if (i < FIXED ? pmu->r.select[i] & BIT(SELECT_ADAPTIVE)
			      : pmu->r.fixed_ctrl & BIT(32 + 4 * (i - FIXED)))
			return pmu->r.pebs_config;
	return 0;
}

static void compose_adaptive(struct record *record, const struct pmu *pmu, uint64_t counters,
			     const struct retired *last, bool store)
{
	uint64_t groups = groups_wanted(pmu, counters);
	unsigned int branches = groups & GROUP_BRANCHES ? MIN((groups >> 24) + 1, MAX_LBR) : 0;

	put(record, groups);
	put(record, reported_ip(last));
	put(record, counters);
	put(record, vcpu_tsc(&pmu->vcpu));
	if (groups & GROUP_MEMORY) {
		put_memory(record, pmu, last, store);
		put(record, 0);
	}
	if (groups & GROUP_REGISTERS)
		put_registers(record, pmu, &last->next);
	if (groups & GROUP_XMM)
		put_xmm(record, pmu);
	put_branches(record, pmu, branches);
	record->words[0] |= record->length * sizeof(uint64_t) << 48;
}

static bool reload(struct pmu *pmu, uint64_t counters)
{
	size_t general_slots = model->pebs_format >= 5 ? 32 : 8;

	for_each_set_bit(i, counters) {
		size_t slot = i < FIXED ? i : general_slots + i - FIXED;
		uint64_t value;

		if (!vcpu_read(&pmu->vcpu, pmu->r.ds_area + DS_RELOAD + 8 * slot, &value, 8))
			return false;
		pmu->r.count[i] = value & COUNTER_MASK;
	}
	return true;
}

static bool append(struct pmu *pmu, const struct record *record)
{
	size_t size = record->length * sizeof(uint64_t);
	struct buffer buffer;

	if (!vcpu_read(&pmu->vcpu, pmu->r.ds_area + DS_BUFFER, &buffer, sizeof(buffer)) ||
	    buffer.index < buffer.base)
		return false;
	if (buffer.index + size > buffer.maximum) {
		pmu->log.statistics.pebs_dropped++;
	} else {
		if (!vcpu_write(&pmu->vcpu, buffer.index, record->words, size))
			return false;
		buffer.index += size;
		vcpu_write(&pmu->vcpu, pmu->r.ds_area + DS_INDEX, &buffer.index, 8);
		pmu->log.statistics.pebs_records++;
	}
	if (buffer.index >= buffer.threshold) {
		pmu->r.status |= BIT(STATUS_PEBS);
		interrupt_request(pmu, LINE_COUNTERS, 0);
	}
	return true;
}

void pebs_record(struct pmu *pmu, uint64_t counters, const struct retired *last, bool store)
{
	struct record record;

	if (model->pebs_format == PEBS_ARCHITECTURAL) {
		arch_pebs_record(pmu, counters, last, store);
		return;
	}
	record.length = 0;
	(model->pebs_format >= 4 ? compose_adaptive : compose_fixed)(&record, pmu, counters, last,
								     store);
	if (!reload(pmu, counters) || !append(pmu, &record))
		log_violation(pmu, "the PEBS debug store at %#lx, or its buffer, is not mapped",
			      pmu->r.ds_area);
}
