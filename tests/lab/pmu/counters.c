/* The general and fixed counters of both vendors: which of them run, and their overflows. */
#include "pmu.h"

static bool describe_general(struct pmu *pmu, int number, struct counter *counter)
{
	uint64_t select = pmu->r.select[number];

	if (!(select & BIT(SELECT_ENABLE)))
		return false;
	counter->event = event_of_select(select);
	counter->rings[0] = select & BIT(SELECT_USER);
	counter->rings[1] = select & BIT(SELECT_KERNEL);
	counter->interrupts = select & BIT(SELECT_INTERRUPT);
	counter->precise = pmu->r.pebs_enable & BIT(number);
	log_programming(pmu,
			(struct programming){ number, select, event_extra_register(pmu, select),
					      counter->precise });
	return true;
}

static bool describe_fixed(struct pmu *pmu, int number, struct counter *counter)
{
	uint64_t control = pmu->r.fixed_ctrl >> 4 * (number - FIXED) & (0xf | BIT(32));

	if (!(control & 3))
		return false;
	counter->event = event_of_fixed(number - FIXED);
	counter->rings[0] = control & 2;
	counter->rings[1] = control & 1;
	counter->interrupts = control & 8;
	/* Before format 4 these bits ask for load latency on the general counters. */
	counter->precise = model->pebs_format >= 4 && pmu->r.pebs_enable & BIT(number);
	log_programming(pmu, (struct programming){ number, control, 0, counter->precise });
	return true;
}

/* Watching memory slows the guest several times over, so it waits until something needs it. */
void counters_set_detail(bool on)
{
	if (__atomic_exchange_n(&settings.detail, on, __ATOMIC_SEQ_CST) != on && pmu_count)
		machine_retranslate(&pmus[0].vcpu);
}

static bool needs_detail(const struct counter *counter)
{
	enum signal signal = counter->event.signal;

	return signal >= CODE_SIGNALS ||
	       (counter->precise && (signal == LOADS || signal == STORES));
}

void counters_update(struct pmu *pmu)
{
	uint64_t enabled = pmu->core->general | (uint64_t)pmu->core->fixed << FIXED;
	bool detail;

	if (model->version >= 2)
		enabled &= pmu->r.global_ctrl;
	pmu->stale = false;
	pmu->ibs_on = ibs_enabled(pmu);
	pmu->lbr_on = lbr_enabled(pmu);
	detail = pmu->ibs_on || settings.stalls;
	pmu->live_count = 0;
	for_each_set_bit(number, enabled) {
		struct counter *counter = &pmu->live[pmu->live_count];

		counter->number = (int)number;
		if (!(number < FIXED ? describe_general : describe_fixed)(pmu, (int)number,
									  counter))
			continue;
		if (settings.fault == FAULT_HALF_COUNT)
			counter->event.rate /= 2;
		if (settings.fault == FAULT_DOUBLE_COUNT)
			counter->event.rate *= 2;
		event_check_placement(pmu, counter);
		detail |= needs_detail(counter);
		pmu->live_count++;
	}
	pmu->armed &= pmu->r.pebs_enable;
	if (detail && !settings.detail)
		counters_set_detail(true);
	pmu->active = true;
}

uint64_t signal_reach(enum signal signal, const struct block *block)
{
	uint64_t accesses = block->signals[LOADS] + block->signals[STORES];
	uint64_t stalled = block->signals[CYCLES] + accesses * MEMORY_CYCLES;

	if (signal == CYCLES && settings.stalls)
		return stalled;
	if (signal < CODE_SIGNALS)
		return block->signals[signal];
	if (signal < L1_HITS)
		return 0;
	return signal < SLOTS ? accesses : stalled * SLOTS_PER_CYCLE;
}

bool counters_may_overflow(const struct pmu *pmu, const struct block *block)
{
	for (const struct counter *c = pmu->live; c < pmu->live + pmu->live_count; c++)
		if ((c->interrupts || c->precise) && c->rings[block->kernel] &&
		    pmu->r.count[c->number] + signal_reach(c->event.signal, block) > COUNTER_MASK)
			return true;
	return false;
}

int counters_headroom(const struct pmu *pmu, int limit)
{
	uint64_t headroom = limit;

	/* Halved, for the sake of a broken model that counts double. */
	for (const struct counter *c = pmu->live; c < pmu->live + pmu->live_count; c++)
		headroom = MIN(headroom, (COUNTER_MASK - pmu->r.count[c->number]) / 2);
	return (int)headroom;
}

/* Once the shadow has passed, the next event is the one that PEBS records. */
static bool leaves_shadow(struct pmu *pmu, const struct counter *counter, unsigned int events)
{
	int *left = &pmu->shadow_left[counter->number];

	*left = MAX(*left - (int)pmu->signals[CYCLES], 0);
	return !*left && events;
}

/* True if PEBS records this very instruction. */
static bool overflow(struct pmu *pmu, const struct counter *counter, const struct retired *last)
{
	int number = counter->number;
	bool precise = counter->precise && pebs_can_sample(pmu, number);
	int ago = counter->event.signal == CYCLES ? (int)pmu->r.count[number] : 0;

	log_overflow(pmu, number, last, precise);
	if (counter->interrupts)
		interrupt_request(pmu, LINE_COUNTERS, ago);
	if (!precise) {
		pmu->r.status |= BIT(number);
		return false;
	}
	pmu->armed |= BIT(number);
	pmu->shadow_left[number] = pebs_shadow(pmu, number) - ago;
	return pmu->shadow_left[number] <= 0;
}

/* Haswell adds its memory events to the sibling thread's counter of the same number too. */
static unsigned int exchange_leaks(struct pmu *pmu, int number, unsigned int own)
{
	if (number >= 4)
		return 0;

	uint8_t event = pmu->r.select[number];

	if (event >= 0xd0 && event <= 0xd3 && pmu->sibling->r.select[number] & BIT(SELECT_ENABLE))
		__atomic_add_fetch(&pmu->sibling->leaked[number], own, __ATOMIC_RELAXED);
	return __atomic_exchange_n(&pmu->leaked[number], 0, __ATOMIC_RELAXED);
}

void counters_advance(struct pmu *pmu, const struct retired *last)
{
	uint64_t precise = 0;
	bool store = false;

	for (const struct counter *c = pmu->live; c < pmu->live + pmu->live_count; c++) {
		if (!c->rings[last->kernel])
			continue;
		uint64_t *count = &pmu->r.count[c->number];
		unsigned int *fraction = &pmu->fraction[c->number];

		*fraction += pmu->signals[c->event.signal] * c->event.rate;
		*count += *fraction / 256;
		if (pmu->sibling)
			*count += exchange_leaks(pmu, c->number, *fraction / 256);

		bool due = pmu->armed & BIT(c->number) && leaves_shadow(pmu, c, *fraction / 256);

		*fraction %= 256;
		if (*count > COUNTER_MASK) {
			*count &= COUNTER_MASK;
			due = overflow(pmu, c, last);
		}
		if (due) {
			precise |= BIT(c->number);
			store |= c->event.signal == STORES;
		}
	}
	pmu->armed &= ~precise;
	if (precise)
		pebs_record(pmu, precise, last, store);
}
