// SPDX-License-Identifier: GPL-2.0
#include <linux/log2.h>
#include <linux/security.h>

#include "pmu/lbr.h"
#include "request.h"
#include "sample.h"

#define KNOWN_PARTS (SEP_WANT_REGISTERS | SEP_WANT_ANY_STACK | SEP_WANT_BRANCHES)
#define KNOWN_FLAGS \
	(SEP_EVENT_USER | SEP_EVENT_KERNEL | SEP_EVENT_PRECISE | SEP_EVENT_MEMORY | SEP_EVENT_PACE)

static const char *check_config(const struct sep_config *config)
{
	if (config->wanted & ~KNOWN_PARTS)
		return "an unknown part of a sample is wanted";
	if ((config->wanted & SEP_WANT_LBR) == SEP_WANT_LBR)
		return "the branch records hold either calls or all branches, not both";
	if (config->max_frames > SEP_MAX_FRAMES ||
	    (config->wanted & (SEP_WANT_KERNEL_FRAMES | SEP_WANT_USER_FRAMES) &&
	     !config->max_frames))
		return "the limit on frames is out of range";
	if (config->max_branches > SEP_MAX_BRANCHES || config->max_stack_bytes % sizeof(u64))
		return "the limit on branches or stack bytes is out of range";
	if (!is_power_of_2(config->ring_bytes) || config->ring_bytes < SEP_MIN_RING_BYTES ||
	    config->ring_bytes > SEP_MAX_RING_BYTES)
		return "a ring's size must be a power of two from 4 KiB to 256 MiB";
	if (config->ring_bytes / 4 < sep_largest_sample(config))
		return "a ring must hold four of the largest samples";
	if (config->multiplex_us < USEC_PER_MSEC || config->multiplex_us > USEC_PER_SEC)
		return "the multiplexing interval must be from a millisecond to a second";
	return NULL;
}

/* What holds on any processor. */
static const char *check_form(const struct sep_assignment *assignment)
{
	u32 flags = assignment->flags;

	if (assignment->event >= SEP_MAX_EVENTS || assignment->counter >= 64 ||
	    assignment->extra_register >= SEP_EXTRA_COUNT || flags & ~KNOWN_FLAGS)
		return "an event's description is malformed";
	if (!(flags & (SEP_EVENT_USER | SEP_EVENT_KERNEL)))
		return "an event counts in neither user nor kernel mode";
	if ((assignment->period && assignment->frequency) ||
	    assignment->frequency > SEP_MAX_FREQUENCY)
		return "an event takes a period, or a frequency of up to 100,000";
	if ((flags & SEP_EVENT_PRECISE && !sep_assignment_samples(assignment)) ||
	    (flags & SEP_EVENT_MEMORY && !(flags & SEP_EVENT_PRECISE)))
		return "memory details need a precise event, and that needs a period";
	if (flags & SEP_EVENT_PACE && assignment->group != SEP_GROUP_ALWAYS)
		return "the event that sets the pace cannot be multiplexed";
	return NULL;
}

static const char *check_precision(const struct sep_pmu *pmu,
				   const struct sep_assignment *assignment)
{
	switch (pmu->info.precision) {
	case SEP_PRECISION_READY:
		return pmu->info.precise_counters & BIT_ULL(assignment->counter)
			       ? NULL
			       : "a precise event is on a counter that cannot be precise";
	case SEP_PRECISION_BARRED_BY_PTI:
		return "PEBS is unsafe under page-table isolation";
	default:
		return "this processor has no precise sampling that the driver knows";
	}
}

static const char *check_alone(const struct sep_pmu *pmu, const struct sep_assignment *assignment)
{
	struct sep_counter counter = { .assignment = *assignment };
	const char *why;

	if (sep_pmu_ops->footprint(pmu, assignment) & ~pmu->info.counters)
		return "an event is on a counter that this processor lacks";
	why = sep_pmu_ops->check(pmu, assignment);
	if (!why && assignment->flags & SEP_EVENT_PRECISE)
		why = check_precision(pmu, assignment);
	if (why)
		return why;
	sep_pmu_prepare(pmu, &counter);
	return assignment->period > counter.max_period ? "a period is too long for its counter"
						       : NULL;
}

static bool overlap(const struct sep_assignment *a, const struct sep_assignment *b)
{
	return a->group == b->group || a->group == SEP_GROUP_ALWAYS || b->group == SEP_GROUP_ALWAYS;
}

static const char *check_pair(const struct sep_pmu *pmu, const struct sep_assignment *a,
			      const struct sep_assignment *b)
{
	if (a->event == b->event)
		return "two events have the same number";
	if (!overlap(a, b))
		return NULL;
	if (sep_pmu_ops->footprint(pmu, a) & sep_pmu_ops->footprint(pmu, b))
		return "two events want one counter at the same time";
	if (a->extra_register && a->extra_register == b->extra_register &&
	    a->extra_value != b->extra_value)
		return "two events want different values in one extra register";
	return NULL;
}

static bool gives_slots_to(const struct sep_assignment *slots, const struct sep_assignment *metric)
{
	return slots->counter == SEP_COUNTER_SLOTS && !sep_assignment_samples(slots) &&
	       (slots->group == metric->group || slots->group == SEP_GROUP_ALWAYS);
}

static const char *check_assignment(const struct sep_request *request, const struct sep_pmu *pmu,
				    const struct sep_assignment *assignment)
{
	bool needs_slots = BIT_ULL(assignment->counter) & SEP_METRIC_COUNTERS;
	const char *why = check_alone(pmu, assignment);

	for (unsigned int i = 0; !why && i < request->assignment_count; i++) {
		const struct sep_assignment *other = &request->assignments[i];

		if (other == assignment || other->core_type != assignment->core_type)
			continue;
		why = check_pair(pmu, assignment, other);
		needs_slots &= !gives_slots_to(other, assignment);
	}
	return why ?: needs_slots ? "a topdown metric needs the slots counter beside it" : NULL;
}

static const struct sep_pmu *find_pmu(u32 core_type)
{
	unsigned int number;

	for_each_online_cpu(number) {
		const struct sep_pmu *pmu = &per_cpu(sep_pmu, number);

		if (pmu->info.counters && pmu->info.core_type == core_type)
			return pmu;
	}
	return NULL;
}

static const char *check_branches(const struct sep_pmu *pmu, u32 wanted)
{
	if (wanted & SEP_WANT_LBR && !pmu->info.branch_depth)
		return "this processor has no branch records that the driver knows";
	if (wanted & SEP_WANT_CALL_STACK && !(pmu->info.features & SEP_PMU_CALL_STACK))
		return "this processor's branch records have no call-stack mode";
	return NULL;
}

int sep_request_check(const struct sep_request *request, struct netlink_ext_ack *extack)
{
	const struct sep_assignment *first = request->assignments, *assignment;
	const struct sep_assignment *end = first + request->assignment_count;
	const char *why = check_config(&request->config);

	for (assignment = first; !why && assignment < end; assignment++)
		why = check_form(assignment);
	for (assignment = first; !why && assignment < end; assignment++) {
		const struct sep_pmu *pmu = find_pmu(assignment->core_type);

		if (!pmu)
			return sep_refuse(extack, -ENODEV, "no online CPU has a PMU of that type");
		if (assignment->flags & SEP_EVENT_KERNEL && sep_assignment_samples(assignment) &&
		    security_locked_down(LOCKDOWN_PERF))
			return sep_refuse(extack, -EPERM, "lockdown forbids sampling the kernel");
		why = check_branches(pmu, request->config.wanted)
			      ?: check_assignment(request, pmu, assignment);
	}
	return why ? sep_refuse(extack, -EINVAL, why) : 0;
}
