#include "collect/perf/precise.h"

#include <sched.h>

#include "system/file.h"

#define DEVICES "/sys/bus/event_source/devices/"

/* Below EXACT the kernel reports the next instruction; DISTRIBUTED is PDIR, where there is one. */
enum { PRECISE_EXACT = 2, PRECISE_DISTRIBUTED = 3 };
enum { INTEL_INSTRUCTIONS = 0xc0 };
enum { IBS_STEP = 16, SHORTEST_IBS_PERIOD = 0x90 };

static bool has_ibs(void)
{
	return g_file_test(DEVICES "ibs_op", G_FILE_TEST_EXISTS);
}

bool perf_offers_precision(void)
{
	return has_ibs() || file_number(DEVICES "cpu/caps/max_precise", 0) >= PRECISE_EXACT ||
	       file_number(DEVICES "cpu_core/caps/max_precise", 0) >= PRECISE_EXACT;
}

static bool accepted(struct perf_event_attr attr)
{
	AUTO_CLOSE int fd = perf_open(&attr, 0, sched_getcpu());

	return fd >= 0;
}

/* IBS cannot tell user from kernel, and most kernels refuse to pretend: the sampler filters. */
static void request_ibs(struct perf_event_attr *attr)
{
	attr->exclude_user = attr->exclude_kernel = false;
	if (!attr->freq)
		attr->sample_period =
			MAX(attr->sample_period / IBS_STEP | 1, SHORTEST_IBS_PERIOD / IBS_STEP) *
			IBS_STEP;
}

static bool has_own_counter(const struct event *event)
{
	return processor_here()->types[0].design & (SINCE_ICE_LAKE | SMALL_CORES) &&
	       event->on[0].code == INTEL_INSTRUCTIONS;
}

/* One general counter can distribute its samples, so events that all asked would take turns. */
static bool may_distribute(const struct plan *plan, const struct event *event)
{
	unsigned rivals = 0;

	for_each(other, &plan->events)
		rivals += other->precise && has_own_counter(other) == has_own_counter(event);
	return rivals <= 1 || event->precise == PRECISE_DISTRIBUTED;
}

void perf_request_precision(struct perf_event_attr *attr, const struct collection *collection,
			    const struct event *event)
{
	const struct plan *plan = collection->plan;

	if (!event_is_hardware(event))
		return;
	if (!event->precise) {
		if (plan->branches && !(attr->sample_type & PERF_SAMPLE_BRANCH_STACK)) {
			attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
			attr->branch_sample_type = PERF_SAMPLE_BRANCH_ANY;
		}
		return;
	}
	attr->sample_type |= plan->data_addresses
				     ? PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC
				     : 0;
	/* An exact address needs no evidence of how it was reached. */
	if (!plan->stacks) {
		attr->sample_type &= ~(PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_STACK_USER);
		attr->sample_regs_intr = attr->sample_stack_user = 0;
	}
	attr->precise_ip = PRECISE_DISTRIBUTED;
	if (has_ibs() || !may_distribute(plan, event) || !accepted(*attr))
		attr->precise_ip = PRECISE_EXACT;
	if (has_ibs())
		request_ibs(attr);
}
