#include "collect/perf/request.h"

#include <errno.h>
#include <sched.h>

#include "events/precise.h"
#include "store/recording.h"
#include "system/file.h"

/*
 * A record's size has 16 bits. Linux 6.1 trims a longer copy without leaving room for the
 * registers that follow it, so the size wraps and the sample is garbage. These never need trimming.
 */
enum { LARGEST_STACK_COPY = 61 << 10, LONGEST_CHAIN_WITH_COPY = 192 };
enum { INTEL_INSTRUCTIONS = 0xc0 };
enum { IBS_STEP = 16, SHORTEST_IBS_PERIOD = 0x90 };

void perf_request_stacks(struct perf_event_attr *attr, enum stack_mode stacks)
{
	if (stacks == STACKS_NONE)
		return;
	attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
	/* Newer kernels refuse an ordinary user who does not say so twice. */
	attr->exclude_callchain_kernel = attr->exclude_kernel;
	attr->sample_max_stack = file_number("/proc/sys/kernel/perf_event_max_stack", 0);
	if (stacks == STACKS_LBR) {
		attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
		attr->branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_CALL_STACK;
	} else {
		attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr->sample_regs_user = PERF_REGISTER_MASK;
		attr->sample_stack_user =
			stacks == STACKS_FP ? CHAIN_HELP_BYTES : LARGEST_STACK_COPY;
		attr->exclude_callchain_user = stacks == STACKS_DWARF;
		if (stacks != STACKS_FP)
			attr->sample_max_stack =
				MIN(attr->sample_max_stack, LONGEST_CHAIN_WITH_COPY);
	}
}

static bool is_prime(uint64_t number)
{
	for (uint64_t factor = 2; factor * factor <= number; factor++)
		if (number % factor == 0)
			return false;
	return true;
}

/* Changing a period throws away a counter's progress, so take one that no loop's length divides. */
static uint64_t prime_near(uint64_t mean)
{
	uint64_t period = mean;

	while (mean >= 1000 && !is_prime(period))
		period++;
	return period;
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

/* One general counter can distribute its samples, so events that all asked would be multiplexed. */
static bool may_distribute(const struct plan *plan, const struct event *event)
{
	unsigned rivals = 0;

	for_each(other, &plan->events)
		rivals += other->precise && has_own_counter(other) == has_own_counter(event);
	return rivals <= 1 || event->precise == PRECISE_DISTRIBUTED;
}

/* Adds exact addresses, by PEBS or IBS, or branch records, to an otherwise finished request. */
static void request_precision(struct perf_event_attr *attr, const struct collection *collection,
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

	uint64_t code = precise_code_of(processor_here()->types[0].design, event->on[0].code);

	if (code != event->on[0].code) {
		attr->type = PERF_TYPE_RAW;
		attr->config = code;
	}
	attr->precise_ip = PRECISE_DISTRIBUTED;
	if (perf_has_ibs() || !may_distribute(plan, event) || !accepted(*attr))
		attr->precise_ip = PRECISE_EXACT;
	if (perf_has_ibs())
		request_ibs(attr);
}

struct perf_event_attr perf_request(const struct collection *collection, const struct event *event,
				    unsigned core_type)
{
	struct perf_event_attr attr = perf_attributes(event->perf_type, event->perf_config);

	event_configure(event, core_type, &attr);
	attr.exclude_user = !event->user;
	attr.exclude_kernel = !event->kernel || (event->user && !collection->rights.kernel &&
						 !event_is_tracepoint(event));
	attr.exclude_idle = !event_is_hardware(event);
	attr.freq = !event->period;
	attr.sample_period =
		event->period ? prime_near(event->period) : collection->plan->frequency;
	/*
	 * With a fixed period, asking for it would make a software event sample every time.
	 * That suits a period of 1, since some tracepoints count by nanoseconds at each hit.
	 */
	attr.sample_type |= PERF_SAMPLE_IP | (collection->cgroup ? PERF_SAMPLE_CGROUP : 0);
	if (attr.freq || (event_is_tracepoint(event) && event->period == 1))
		attr.sample_type |= PERF_SAMPLE_PERIOD;

	/* For skid correction: the registers, and the word on top of the stack. */
	attr.sample_type |= PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_STACK_USER;
	attr.sample_regs_intr = PERF_REGISTER_MASK;
	attr.sample_stack_user = sizeof(uint64_t);
	perf_request_stacks(&attr, collection->plan->stacks);
	if (collection->plan->estimate_calls && counts_all_branches(event->name)) {
		attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
		attr.branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_ANY;
	}
	request_precision(&attr, collection, event);
	return attr;
}

uint64_t perf_request_ring_size(const struct plan *plan)
{
	bool copies_stacks = plan->stacks == STACKS_AUTO || plan->stacks == STACKS_DWARF;
	uint64_t sample = copies_stacks ? LARGEST_STACK_COPY : plan->stacks ? 1024 : 256;
	uint64_t rate = 0;

	sample += plan->branches ? LONGEST_PATH * sizeof(struct perf_branch_entry) : 0;
	/* A period says nothing of the rate, so expect a high one. */
	for_each(event, &plan->events)
		rate += event->period ? 20000 : plan->frequency;
	return CLAMP(rate * sample, 512 << 10, copies_stacks ? 64 << 20 : 16 << 20);
}

void perf_request_explain(const struct event *event, GError **error)
{
	const char *reason = perf_shortage(errno) ?: g_strerror(errno);

	if (errno == ENOENT || errno == ENODEV)
		reason =
			"this machine has no PMU that counts it (most virtual machines have none); without -e or --preset, the timer is used";
	else if (errno == EBUSY)
		reason =
			"the counters are in use by another profiler; stop that one, or use --source timer";
	else if (errno == EACCES || errno == EPERM)
		reason = "this user may not; run under sudo";
	else if (errno == EOPNOTSUPP || errno == EINVAL)
		reason =
			"the kernel refuses it as given; try without :p, --stacks lbr or --estimate-calls, or with a lower -F";
	g_set_error(error, SEP_ERROR, ERROR_FAILED, "cannot sample %s: %s", event->name, reason);
}
