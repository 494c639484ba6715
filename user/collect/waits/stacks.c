#include "collect/waits/stacks.h"

#include "base/clock.h"
#include "collect/perf/request.h"

#define SHORTEST_LOOK (4 * MILLISECOND)
/* Even in a storm, so that the system calls of its stacks are learnt. */
#define FULL_EVERY (500 * MILLISECOND)

enum { STORM_RATE = 20000 /* a second, on the busiest CPU */, SPARE_BYTES = 256, FULL = 0 };

static void add_stream(struct wait_stacks *stacks, struct perf_event_attr attr)
{
	struct perf_stream stream = { .attr = attr, .muted = stacks->set.streams.count != FULL };

	array_push(&stacks->set.streams, stream);
}

void wait_stacks_request(struct wait_stacks *stacks, const struct collection *collection)
{
	static const uint32_t lean_copies[] = { 6 << 10, 1 << 10 };
	struct perf_event_attr attr =
		perf_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES);
	enum stack_mode mode = collection->plan->stacks;

	attr.sample_period = 1;
	attr.sample_type |= PERF_SAMPLE_IP;
	/* A software event has no branch records. */
	perf_request_stacks(&attr, mode == STACKS_LBR ? STACKS_AUTO : mode);
	add_stream(stacks, attr);
	attr.exclude_callchain_kernel = true;
	if (mode == STACKS_FP) {
		attr.sample_regs_user = PERF_FRAME_REGISTER_MASK;
		add_stream(stacks, attr);
		return;
	}
	attr.sample_type &= ~PERF_SAMPLE_CALLCHAIN;
	for (size_t i = 0; i < G_N_ELEMENTS(lean_copies); i++) {
		attr.sample_stack_user = lean_copies[i];
		add_stream(stacks, attr);
	}
}

static void take(void *context, struct perf_decoded *decoded)
{
	struct wait_stacks *stacks = context;
	struct record *record = &decoded->record;
	struct sample_record *sample = &record->sample;

	if (!decoded->known || record->type != RECORD_SAMPLE || !record->tid)
		return;
	record->type = RECORD_WAIT_STACK;
	if (!sample->kernel_depth) {
		sample->ip = sample->user_registers ? sample->user_registers[X86_IP] : 0;
		sample->flags |= SAMPLE_STACK_WANTED | SAMPLE_LEAN;
		stacks->lean_samples++;
	} else {
		deep_stacks_extend(stacks->deep, record);
	}
	reducer_add(stacks->set.collection->reducer, record);
}

/* The kernel walks frame pointers however deep they go, so then no copy is too short. */
static bool walks_frames(const struct wait_stacks *stacks)
{
	return array_last(&stacks->set.streams)->attr.sample_type & PERF_SAMPLE_CALLCHAIN;
}

static uint32_t leanest_for(const struct wait_stacks *stacks, uint64_t bytes)
{
	uint32_t stream = stacks->set.streams.count - 1;

	while (stream != FULL &&
	       bytes + SPARE_BYTES > stacks->set.streams.items[stream].attr.sample_stack_user)
		stream--;
	return stream;
}

static uint32_t choose(struct wait_stacks *stacks, uint64_t now)
{
	uint64_t busiest = 0;
	uint32_t needed = reducer_take_wait_depth(stacks->set.collection->reducer);

	for_each(ring, &stacks->set.rings) {
		busiest = MAX(busiest, ring->samples);
		ring->samples = 0;
	}
	if (busiest * SECOND < STORM_RATE * (now - stacks->weighed_at) ||
	    (stacks->chosen != FULL && now >= stacks->next_full))
		return FULL;
	if (stacks->chosen == FULL)
		stacks->next_full = now + FULL_EVERY;
	if (walks_frames(stacks))
		return stacks->set.streams.count - 1;
	if (stacks->chosen != FULL &&
	    needed == UINT32_MAX) /* a stack was cut: be slow to try again */
		stacks->next_lean = now + FULL_EVERY;
	if (!needed && stacks->chosen == FULL)
		return FULL; /* the reducer has seen none of them yet */
	return now < stacks->next_lean ? FULL
	       : needed		       ? leanest_for(stacks, needed)
				       : stacks->chosen;
}

void wait_stacks_drain(struct wait_stacks *stacks)
{
	if (!stacks->set.streams.count)
		return;
	perf_set_drain(&stacks->set, take, stacks);
	deep_stacks_follow_cpus(stacks->deep);

	uint64_t now = clock_now();

	if (now - stacks->weighed_at < SHORTEST_LOOK)
		return;

	uint32_t wanted = choose(stacks, now);

	stacks->weighed_at = now;
	if (wanted == stacks->chosen)
		return;
	/* In this order a switch may be sampled twice, but none is missed. */
	perf_set_mute(&stacks->set, wanted, false);
	perf_set_mute(&stacks->set, stacks->chosen, true);
	stacks->chosen = wanted;
}
