/*
 * Follows the guest from block to block. A block is accounted for when the next one starts, as
 * only then is it known where its branch went and whether a fault cut it short. A block in which
 * a counter might overflow is run again an instruction at a time, so an overflow always belongs
 * to the last instruction of its block.
 */
#include <string.h>

#include "pmu.h"

/* Linux keeps its interrupt table here whatever else it randomises. */
#define IDT_ADDRESS 0xfffffe0000000000ULL
enum { VECTORS = 256, VECTOR_DEBUG = 1, VECTOR_NMI = 2, HANDLER_SLOTS = 4096, MAX_BATCH = 10000 };

static uint64_t handlers[HANDLER_SLOTS];
static uint64_t debug_handler, nmi_handler;

/* The slot that holds this handler, or the free one where it belongs. */
static uint64_t *handler_slot(uint64_t ip)
{
	size_t slot = ip / 8 % HANDLER_SLOTS;

	while (handlers[slot] && handlers[slot] != ip)
		slot = (slot + 61) % HANDLER_SLOTS;
	return &handlers[slot];
}

static void find_handlers(const struct vcpu *vcpu)
{
	static GMutex lock;
	uint64_t gates[VECTORS][2];
	uint64_t ips[VECTORS];

	if (!vcpu_read(vcpu, IDT_ADDRESS, gates, sizeof(gates)))
		return;
	g_mutex_lock(&lock);
	for (int i = 0; i < VECTORS; i++) {
		ips[i] = (gates[i][0] & 0xffff) | gates[i][0] >> 48 << 16 | gates[i][1] << 32;
		*handler_slot(ips[i]) = ips[i];
	}
	debug_handler = ips[VECTOR_DEBUG];
	nmi_handler = ips[VECTOR_NMI];
	g_mutex_unlock(&lock);
}

static struct resume find_resume(const struct vcpu *vcpu, struct block *block)
{
	struct resume resume = { vcpu->registers->ip, vcpu->registers->general[RSP] };
	struct {
		uint64_t ip, cs, flags, sp;
	} frame;

	if (block->ordinary)
		return resume;
	if (!nmi_handler)
		find_handlers(vcpu);
	if (!*handler_slot(resume.ip)) {
		block->ordinary = nmi_handler;
		return resume;
	}
	/* The processor aligns the stack, then pushes five words, and a sixth for a fault. */
	bool faulted = resume.sp % 16 == 0;

	if (!vcpu_read(vcpu, resume.sp + (faulted ? 8 : 0), &frame, sizeof(frame)))
		return resume;
	return (struct resume){ frame.ip, frame.sp, frame.flags, true, faulted };
}

static unsigned int completed_length(const struct pmu *pmu, const struct resume *next)
{
	const struct block *block = pmu->running;

	if (next->faulted)
		for (unsigned int i = 0; i < block->length; i++)
			if (pmu->running_ip + block->code[i].offset == next->ip)
				return i;
	return block->length;
}

static void collect_code_signals(struct pmu *pmu, unsigned int length)
{
	const struct block *block = pmu->running;

	memcpy(pmu->signals, block->signals, sizeof(block->signals));
	for (unsigned int i = length; i < block->length; i++)
		for (int signal = 0; signal < CODE_SIGNALS; signal++)
			pmu->signals[signal] -= block->code[i].signals[signal];
}

static void follow_branch(struct pmu *pmu, struct retired *last)
{
	enum branch kind = last->instruction->branch;

	if (kind == BRANCH_NONE)
		return;
	last->taken =
		kind != BRANCH_CONDITIONAL || last->next.ip != last->ip + last->instruction->size;
	last->mispredicted = predictor_missed(pmu->predictor, last);
	pmu->signals[TAKEN_BRANCHES] = last->taken;
	pmu->signals[MISPREDICTS] = last->mispredicted;
}

/* A mispredict's penalty delays what comes after the branch, so the next record has it. */
static void record_branch(struct pmu *pmu, const struct retired *last)
{
	enum branch kind = last->instruction->branch;
	unsigned int penalty = settings.stalls && last->mispredicted ? MISPREDICT_CYCLES : 0;
	bool fused = pipeline.fuses && model->vendor == VENDOR_AMD && last->fused_ip &&
		     kind == BRANCH_CONDITIONAL;

	pmu->cycles_since_branch += pmu->signals[CYCLES] - penalty;
	if (last->taken && pmu->lbr_on)
		lbr_record(pmu, kind, fused ? last->fused_ip : last->ip, last->next.ip,
			   last->mispredicted);
	pmu->cycles_since_branch += penalty;
}

/* The comparison may have been the end of the block before. */
static void find_fused(struct pmu *pmu, struct retired *last)
{
	const struct instruction *instruction = last->instruction;

	if (instruction == pmu->running->code)
		last->fused_ip = pmu->comparison_ip;
	else if (instruction[-1].compares)
		last->fused_ip = last->ip - instruction[-1].size;
	pmu->comparison_ip = instruction->compares && !last->next.interrupted ? last->ip : 0;
}

static void count(struct pmu *pmu, const struct retired *last, int signals)
{
	uint64_t *totals = pmu->log.statistics.totals[last->kernel];

	for (int signal = 0; signal < signals; signal++)
		totals[signal] += pmu->signals[signal];
	interrupt_advance(pmu, (int)pmu->signals[INSTRUCTIONS], (int)pmu->signals[CYCLES]);
	if (settings.fault == FAULT_NO_COUNT)
		return;
	counters_advance(pmu, last);
	if (pmu->ibs_on)
		ibs_advance(pmu, last);
}

/* QEMU runs a string instruction once for each round. */
static bool goes_round(const struct pmu *pmu, uint64_t next_ip)
{
	const struct block *block = pmu->running;

	return block->repeats && next_ip == pmu->running_ip + block->code[block->length - 1].offset;
}

static void retire(struct pmu *pmu, unsigned int length, const struct resume *next)
{
	const struct block *block = pmu->running;
	const struct instruction *instruction = &block->code[length - 1];
	struct retired last = { instruction, pmu->running_ip + instruction->offset, *next,
				.kernel = block->kernel };
	bool detailed = settings.detail || pmu->lbr_on;

	collect_code_signals(pmu, length);
	if (length == block->length)
		pmu->signals[INSTRUCTIONS] -= goes_round(pmu, next->ip);
	if (detailed) {
		if (length == 1) {
			last.load = pmu->load;
			last.store = pmu->store;
		}
		find_fused(pmu, &last);
		follow_branch(pmu, &last);
		topdown_advance(pmu, &last);
		record_branch(pmu, &last);
	}
	count(pmu, &last, detailed ? SIGNALS : CODE_SIGNALS);
}

static void end_batch(struct pmu *pmu)
{
	pmu->headroom = 0;
	for (int ring = 0; ring < 2; ring++) {
		if (!pmu->batch[ring][CYCLES])
			continue;
		memcpy(pmu->signals, pmu->batch[ring], sizeof(*pmu->batch));
		memset(pmu->batch[ring], 0, sizeof(*pmu->batch));
		count(pmu, &(struct retired){ .kernel = ring }, CODE_SIGNALS);
	}
}

void execute_settle(struct pmu *pmu, unsigned int length)
{
	end_batch(pmu);
	if (!pmu->running)
		return;
	const struct instruction *last = &pmu->running->code[length - 1];
	struct resume next = { pmu->running_ip + last->offset + last->size,
			       pmu->vcpu.registers->general[RSP] };

	retire(pmu, length, &next);
	pmu->running = NULL;
}

static void arrive(struct pmu *pmu, struct block *block, uint64_t ip)
{
	struct resume next = find_resume(&pmu->vcpu, block);

	if (pmu->running) {
		unsigned int length = completed_length(pmu, &next);

		if (length)
			retire(pmu, length, &next);
		pmu->running = NULL;
	}
	if (ip == debug_handler && pmu->lbr_on)
		lbr_debug_exception(pmu);
	if (next.interrupted && pmu->lbr_on)
		lbr_record(pmu, BRANCH_FAR, next.ip, ip, false);
	if (pmu->nmi.raised || pmu->nmi.handling)
		interrupt_follow(pmu, &next, ip == nmi_handler);
}

static void step(struct pmu *pmu, unsigned int instructions)
{
	pmu->steps_left = instructions;
	vcpu_set_stepping(&pmu->vcpu, instructions);
}

static _Noreturn void restart_block(struct pmu *pmu, unsigned int steps)
{
	step(pmu, steps);
	pmu->restarted_ip = pmu->vcpu.registers->ip;
	vcpu_restart(&pmu->vcpu);
}

static bool needs_stepping(const struct pmu *pmu, const struct block *block)
{
	return interrupt_is_near(pmu, block) || pmu->armed || counters_may_overflow(pmu, block) ||
	       (pmu->ibs_on && ibs_may_tag(pmu, block));
}

static void begin(struct pmu *pmu, const struct block *block, uint64_t ip)
{
	pmu->running = block;
	pmu->running_ip = ip;
	memset(pmu->signals + CODE_SIGNALS, 0, (SIGNALS - CODE_SIGNALS) * sizeof(*pmu->signals));
	vcpu_drop_access_callbacks(&pmu->vcpu);
	pmu->stall_cycles = 0;
	pmu->load.valid = pmu->store.valid = false;
	if (!(settings.detail || pmu->ibs_on || pmu->lbr_on || pmu->steps_left || pmu->armed ||
	      interrupt_busy(pmu)))
		pmu->headroom = counters_headroom(pmu, MAX_BATCH) - block->weight;
}

static __attribute__((noinline)) void execute_counted(struct pmu *pmu, struct block *block)
{
	uint64_t ip = pmu->vcpu.registers->ip;

	end_batch(pmu);
	if (ip != pmu->restarted_ip)
		arrive(pmu, block, ip);
	pmu->restarted_ip = 0;
	if (pmu->stale)
		counters_update(pmu);
	if ((pmu->nmi.pending || pmu->nmi.late_left) && interrupt_deliver(pmu))
		restart_block(pmu, 0);
	if (pmu->steps_left)
		step(pmu, pmu->steps_left - 1);
	else if (block->length > 1 && needs_stepping(pmu, block))
		restart_block(pmu, block->length);
	if (pmu->live_count || pmu->ibs_on || pmu->lbr_on || pmu->steps_left || settings.tally ||
	    interrupt_busy(pmu))
		begin(pmu, block, ip);
	else
		pmu->active = false;
}

/* Nearly all blocks take one of the two short ways. */
void execute_block(unsigned int cpu, void *data)
{
	struct pmu *pmu = &pmus[cpu];
	struct block *block = data;

	if (!pmu->active)
		return;
	if (pmu->headroom <= block->weight || !block->ordinary) {
		execute_counted(pmu, block);
		return;
	}
	uint32_t *batch = pmu->batch[pmu->running->kernel];
	uint64_t ip = pmu->vcpu.registers->ip;

	for (int signal = 0; signal < CODE_SIGNALS; signal++)
		batch[signal] += pmu->running->signals[signal];
	batch[INSTRUCTIONS] -= goes_round(pmu, ip);
	pmu->headroom -= block->weight;
	pmu->running = block;
	pmu->running_ip = ip;
}

void execute_reset(struct pmu *pmu)
{
	pmu->running = NULL;
	pmu->headroom = pmu->tag_left = 0;
	memset(pmu->batch, 0, sizeof(pmu->batch));
	pmu->nmi = (struct interrupts){ 0 };
	step(pmu, 0);
	counters_update(pmu);
}
