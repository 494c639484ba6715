/* What each event code counts. */
#include "pmu.h"

enum { WHOLE = 256, SELECT_INVERT = 23 };

/* Event and unit mask, with AMD's extended event bits above them. */
struct encoding {
	uint32_t code;
	enum signal signal;
	unsigned int per; /* it counts one for this many, as a cycle stands for its slots; or 0 */
	uint32_t mask; /* the counter mask that it takes */
};

/* clang-format off */
static const struct encoding intel_events[] = {
	{ 0x003c, CYCLES }, { 0x013c, CYCLES }, { 0x00c0, INSTRUCTIONS }, { 0x01c0, INSTRUCTIONS },
	{ 0x00c4, BRANCHES }, { 0x04c4, BRANCHES }, { 0x20c4, TAKEN_BRANCHES },
	{ 0x00c5, MISPREDICTS }, { 0x04c5, MISPREDICTS },
	{ 0x4f2e, L2_MISSES }, { 0x412e, L3_MISSES }, { 0x81d0, LOADS }, { 0x82d0, STORES },
	{ 0x01d1, L1_HITS }, { 0x08d1, L1_MISSES }, { 0x0151, L1_MISSES },
	{ 0x02d1, L2_HITS }, { 0x10d1, L2_MISSES }, { 0x04d1, L3_HITS }, { 0x20d1, L3_MISSES },
	{ 0x04d2, CONTENDED }, { 0x0124, L2_MISSES },
	{ 0x01cd, SLOW_LOADS }, { 0x05d0, SLOW_LOADS }, { 0x02cd, STORES }, { 0x06d0, STORES },
	{ 0x01a4, SLOTS }, { 0x010e, ISSUED }, { 0x02c2, RETIRING }, { 0x019c, FRONTEND_BOUND },
	{ 0x02a4, BACKEND_BOUND }, { 0x04a4, BAD_SPECULATION }, { 0x08a4, MISPREDICT_SLOTS },
	{ 0x10a4, MEMORY_BOUND },
	{ 0x00c2, RETIRING }, { 0x0073, BAD_SPECULATION }, { 0x0071, FRONTEND_BOUND },
	{ 0x0074, BACKEND_BOUND }, { 0x0072, RETIRING }, { 0x17f24, L2_MISSES },
	{ 0x01c2, HEAVY_OPERATIONS }, { 0x019c, FETCH_LATENCY, 6, 6 }, { 0x049c, FETCH_LATENCY, 8 },
	{ 0x7271, FETCH_LATENCY }, { 0x0473, MISPREDICT_SLOTS }, { 0x0174, BACKEND_BOUND, 4 },
	{ 0 },
};

static const struct encoding amd_events[] = {
	{ 0x0076, CYCLES }, { 0x10120, CYCLES }, { 0x00c0, INSTRUCTIONS },
	{ 0x00c2, BRANCHES }, { 0x00c3, MISPREDICTS }, { 0x00c4, TAKEN_BRANCHES },
	{ 0xff60, L1_MISSES }, { 0x0964, L2_MISSES }, { 0x0129, LOADS }, { 0x0229, STORES },
	{ 0x00c1, RETIRING }, { 0x07aa, ISSUED }, { 0x101a0, FRONTEND_BOUND },
	{ 0x11ea0, BACKEND_BOUND },
	{ 0x100c2, HEAVY_OPERATIONS }, { 0x101a0, FETCH_LATENCY, 6, 6 }, { 0x0096, CONTENDED },
	{ 0x101a0, FETCH_LATENCY, 8, 8 }, { 0x019f, CONTENDED },
	{ 0x02d6, BACKEND_BOUND, SLOTS_PER_CYCLE }, { 0xa2d6, MEMORY_BOUND, SLOTS_PER_CYCLE },
	{ 0 },
};
/* clang-format on */

/* Any other event happens at a steady rate per instruction, which its encoding decides. */
static struct event arbitrary_event(uint64_t encoding)
{
	uint64_t hash = encoding * 0x9e3779b97f4a7c15ULL >> 40;

	return (struct event){ INSTRUCTIONS, 16 + hash % (WHOLE - 16) };
}

/* The model's pipeline drops no operations, loses no slots to a clear, and has no sibling. */
static bool never_happens(uint32_t code, uint64_t select)
{
	if (model->vendor == VENDOR_AMD)
		return code == 0x160a0;
	return code == 0x100d || code == 0x10ad || (code == 0x010d && select & BIT(18));
}

struct event event_of_select(uint64_t select)
{
	bool amd = model->vendor == VENDOR_AMD;
	uint32_t code = (select & 0xffff) | (amd ? select >> 32 & 0xf : select >> 40 & 0xff) << 16;
	uint64_t qualifiers = select & (BIT(18) | BITS(31, 23));
	uint8_t event = select;

	/* "Cycles in which fewer than many retire" is how PEBS used to sample cycles. */
	if (!amd && (event == 0xc0 || event == 0xc2) && select & BIT(SELECT_INVERT) &&
	    qualifiers >> 24 >= 10)
		return (struct event){ CYCLES, WHOLE };
	if (never_happens(code, select))
		return (struct event){ INSTRUCTIONS, 0 };
	for (const struct encoding *e = amd ? amd_events : intel_events; e->code; e++)
		if (e->code == code && qualifiers == e->mask << 24)
			return (struct event){ e->signal, (WHOLE + e->per / 2) / (e->per ?: 1) };
	return arbitrary_event(code | qualifiers << 8);
}

struct event event_of_fixed(int index)
{
	static const enum signal signals[MAX_FIXED] = {
		INSTRUCTIONS, CYCLES, CYCLES, SLOTS, BAD_SPECULATION, FRONTEND_BOUND, RETIRING,
	};

	return (struct event){ signals[index], WHOLE };
}

uint64_t event_extra_register(const struct pmu *pmu, uint64_t select)
{
	if (model->vendor != VENDOR_INTEL)
		return 0;
	switch (select & 0xffff) {
	case 0x01b7:
	case 0x012a:
		return pmu->r.offcore[0];
	case 0x02b7:
	case 0x01bb:
	case 0x012b:
		return pmu->r.offcore[1];
	case 0x01cd:
	case 0x05d0:
		return pmu->r.latency_threshold;
	case 0x01c6:
	case 0x02c6:
	case 0x03c6:
		return pmu->r.frontend;
	default:
		return 0;
	}
}

/* Hardware miscounts an event on the wrong counter without a word. These are the best known. */
void event_check_placement(struct pmu *pmu, const struct counter *counter)
{
	if (model->vendor != VENDOR_INTEL || counter->number >= FIXED)
		return;
	unsigned int code = pmu->r.select[counter->number] & 0xffff;
	bool memory = (code & 0xff) >= 0xd0 && (code & 0xff) <= 0xd4;
	bool distributed = code == 0x01c0 && counter->precise && model->pebs_format < 4;

	if ((model->low_counters_only && memory && counter->number > 3) ||
	    (distributed && counter->number != 1))
		log_violation(pmu, "event %#x cannot count on counter %d", code, counter->number);
	if (!(code & 0xff) && code)
		log_violation(pmu, "the fixed counters' pseudo-event %#x is in a select", code);
}

/* The errata say only that such a counter's samples cannot be trusted, so the model complains. */
void event_check_periods(struct pmu *pmu)
{
	if (!model->round_periods)
		return;
	for (const struct counter *c = pmu->live; c < pmu->live + pmu->live_count; c++) {
		uint64_t period = -pmu->r.count[c->number] & COUNTER_MASK;

		if (!(pmu->unchecked_periods & BIT(c->number)))
			continue;
		pmu->unchecked_periods &= ~BIT(c->number);
		if ((pmu->r.select[c->number] & 0xffff) == 0x01c0 &&
		    (c->interrupts || c->precise) && (period < 100 || period % 64))
			log_violation(pmu, "event 0x1c0 cannot have a period of %lu", period);
	}
}
