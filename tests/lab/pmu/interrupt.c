/* From an overflow to its NMI: skid, the local APIC's entries, and what handling the NMI costs. */
#include "pmu.h"

#define APIC_LVTPC 0xfee00340
#define APIC_EXTENDED 0xfee00400
#define APIC_EXTENDED_LVT 0xfee00500
enum { APIC_STRIDE = 0x10, LVT_WRITABLE = 0x107ff, LVT_DELIVERY = 0x700 };
enum { LATE_INSTRUCTIONS = 200 };

static struct pmu *current_pmu(void)
{
	struct pmu *pmu = pmus;

	while (pmu < pmus + pmu_count - 1 && !vcpu_is_current(&pmu->vcpu))
		pmu++;
	return pmu;
}

static uint64_t *lvt_at(struct pmu *pmu, uint64_t address)
{
	pmu->nmi.cost.accesses++;
	if (address == APIC_LVTPC)
		return &pmu->r.lvtpc;
	if (address >= APIC_EXTENDED_LVT)
		return &pmu->r.extended_lvt[(address - APIC_EXTENDED_LVT) / APIC_STRIDE];
	return NULL;
}

static uint64_t apic_read(void *base, uint64_t offset, unsigned int size)
{
	uint64_t address = GPOINTER_TO_SIZE(base) + offset;
	const uint64_t *lvt = lvt_at(current_pmu(), address);

	if (lvt)
		return *lvt;
	return address == APIC_EXTENDED ? EXTENDED_LVTS << 16 : 0;
}

static void apic_write(void *base, uint64_t offset, uint64_t value, unsigned int size)
{
	uint64_t *lvt = lvt_at(current_pmu(), GPOINTER_TO_SIZE(base) + offset);

	if (lvt)
		*lvt = value & LVT_WRITABLE;
}

/* QEMU's APIC lacks AMD's extended entries, and would not show us writes to the LVTPC. */
void interrupt_install(void)
{
	struct device_ops ops = { apic_read, apic_write };

	machine_overlay(APIC_LVTPC, APIC_STRIDE, ops);
	if (model->ibs)
		machine_overlay(APIC_EXTENDED,
				APIC_EXTENDED_LVT - APIC_EXTENDED + EXTENDED_LVTS * APIC_STRIDE,
				ops);
}

/* The core raises the interrupt, which freezes the records, some time before it takes it. */
static void freeze_if_raised(struct pmu *pmu)
{
	struct interrupts *nmi = &pmu->nmi;

	if (nmi->froze || !(nmi->pending & LINE_COUNTERS) ||
	    nmi->delay_left + nmi->skid_left > nmi->freeze_at)
		return;
	nmi->froze = true;
	lbr_freeze(pmu);
}

void interrupt_request(struct pmu *pmu, enum interrupt_line line, int ago)
{
	struct interrupts *nmi = &pmu->nmi;

	if (settings.fault == FAULT_NO_INTERRUPT)
		return;
	if (!nmi->pending) {
		double scale = 1 + g_rand_double_range(pmu->random, -1, 1) * settings.spread / 100;
		int delay = (int)(pipeline.delay * scale + 0.5);

		nmi->skid_left = (int)(settings.skid * scale + 0.5);
		nmi->delay_left = MAX(delay - ago, 0);
		nmi->freeze_at = (delay + nmi->skid_left) * (100 - pipeline.freeze) / 100;
		nmi->froze = false;
	}
	nmi->pending |= line;
	freeze_if_raised(pmu);
}

bool interrupt_is_near(const struct pmu *pmu, const struct block *block)
{
	const struct interrupts *nmi = &pmu->nmi;

	return nmi->pending && (nmi->delay_left || nmi->skid_left - (int)block->length <
							   (nmi->froze ? 0 : nmi->freeze_at));
}

void interrupt_advance(struct pmu *pmu, int instructions, int cycles)
{
	struct interrupts *nmi = &pmu->nmi;

	if (nmi->handling)
		nmi->cost.instructions += instructions;
	if (nmi->handling && settings.profile)
		log_handling(pmu, pmu->running_ip, instructions);
	if (nmi->pending && nmi->delay_left)
		nmi->delay_left = MAX(nmi->delay_left - cycles, 0);
	else if (nmi->pending)
		nmi->skid_left -= instructions;
	else if (nmi->late_left)
		nmi->late_left = MAX(nmi->late_left - instructions, 1);
	freeze_if_raised(pmu);
}

static bool sends_nmi(struct pmu *pmu, uint64_t lvt)
{
	if (lvt & LVT_MASKED)
		return false;
	if ((lvt & LVT_DELIVERY) == LVT_NMI)
		return true;
	log_violation(pmu, "a PMU interrupt is routed to %#lx, which is not an NMI", lvt);
	return false;
}

static bool deliver_pending(struct pmu *pmu)
{
	struct interrupts *nmi = &pmu->nmi;
	bool counters = nmi->pending & LINE_COUNTERS && sends_nmi(pmu, pmu->r.lvtpc);
	bool ibs = nmi->pending & LINE_IBS && sends_nmi(pmu, pmu->r.extended_lvt[0]);

	nmi->pending = 0;
	log_delivery(pmu, counters || ibs ? pmu->vcpu.registers->ip : 0);
	if (!counters && !ibs) {
		pmu->log.statistics.masked_interrupts++;
		return false;
	}
	if (counters && (model->vendor == VENDOR_INTEL || settings.masks))
		pmu->r.lvtpc |= LVT_MASKED;
	if (counters && model->vendor == VENDOR_AMD)
		nmi->since_late++;
	pmu->log.statistics.interrupts++;
	nmi->late_left = 0;
	nmi->late = false;
	return true;
}

/* On AMD an NMI can arrive after the overflow that it announces has been served. */
static bool deliver_late(struct pmu *pmu)
{
	pmu->nmi.late_left = 0;
	if (!pmu->live_count || !sends_nmi(pmu, pmu->r.lvtpc))
		return false;
	pmu->log.statistics.late_interrupts++;
	pmu->nmi.late = true;
	return true;
}

bool interrupt_deliver(struct pmu *pmu)
{
	struct interrupts *nmi = &pmu->nmi;

	if (nmi->pending ? nmi->delay_left || nmi->skid_left > 0 || !deliver_pending(pmu)
			 : nmi->late_left > 1 || !deliver_late(pmu))
		return false;
	nmi->raised = true;
	vcpu_raise_nmi(&pmu->vcpu);
	return true;
}

static void finish_handling(struct pmu *pmu)
{
	struct interrupts *nmi = &pmu->nmi;

	nmi->handling = false;
	if (!nmi->late)
		log_cost(pmu, nmi->cost);
	if (settings.away && nmi->raised && !pmu->live_count)
		g_usleep(settings.away * G_TIME_SPAN_MILLISECOND);
	if (settings.late && nmi->since_late >= (unsigned int)settings.late && !nmi->raised) {
		nmi->since_late = 0;
		nmi->late_left = LATE_INSTRUCTIONS;
	}
}

/* Where an NMI interrupts AMD's safe return, Linux finishes that itself, which pops the stack. */
static bool has_resumed(const struct interrupts *nmi, uint64_t ip, uint64_t sp)
{
	uint64_t popped = sp - nmi->return_sp;

	return popped ? popped <= 2 * sizeof(uint64_t) : ip == nmi->return_ip;
}

/* An NMI lasts from its handler's first instruction until the interrupted code goes on. */
void interrupt_follow(struct pmu *pmu, const struct resume *resume, bool entering_nmi)
{
	const struct vcpu_registers *now = pmu->vcpu.registers;
	struct interrupts *nmi = &pmu->nmi;

	if (nmi->handling && (has_resumed(nmi, resume->ip, resume->sp) ||
			      has_resumed(nmi, now->ip, now->general[RSP])))
		finish_handling(pmu);
	if (entering_nmi && nmi->raised) {
		nmi->raised = false;
		if (nmi->handling)
			return;
		nmi->handling = true;
		nmi->return_ip = resume->ip;
		nmi->return_sp = resume->sp;
		nmi->cost = (struct nmi_cost){ 0 };
	}
}

bool interrupt_busy(const struct pmu *pmu)
{
	const struct interrupts *nmi = &pmu->nmi;

	return nmi->pending || nmi->raised || nmi->handling || nmi->late_left;
}
