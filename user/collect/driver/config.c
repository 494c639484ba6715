/* What a plan asks the module to put in each sample, and how large that makes its rings. */
#include "collect/driver/driver.h"
#include "collect/ring_budget.h"

enum {
	/* A period says nothing of the rate, so expect a high one. */
	ASSUMED_RATE = 10000,
	SMALLEST_USEFUL_RING = 1 << 20,
	SMALLEST_RING_WITH_STACKS = 16 << 10,
};

static bool copies_stacks(const struct plan *plan)
{
	return plan->stacks == STACKS_AUTO || plan->stacks == STACKS_DWARF;
}

/* Four seconds' worth, where that is modest: the collector then wakes just once a second. */
static uint64_t usual_ring_bytes(const struct plan *plan)
{
	uint64_t sample = copies_stacks(plan) ? 8192 : plan->stacks ? 512 : 256, rate = 0;

	sample += plan->branches * sizeof(struct sep_branch);
	for_each(event, &plan->events)
		rate += event->period ? ASSUMED_RATE : plan->frequency;
	return MIN(CLAMP(4 * rate * sample, SMALLEST_USEFUL_RING,
			 copies_stacks(plan) ? 32 << 20 : 4 << 20),
		   ring_budget(plan, RING_SAMPLES, machine_size_here()));
}

static uint32_t ring_bytes(const struct plan *plan)
{
	uint64_t least = plan->stacks ? SMALLEST_RING_WITH_STACKS : SEP_MIN_RING_BYTES;
	uint64_t bytes = plan->buffer_size ?: usual_ring_bytes(plan);

	return 1u << g_bit_storage(CLAMP(bytes, least, SEP_MAX_RING_BYTES) - 1);
}

static bool check_branch_records(const struct driver *driver, bool as_stack, GError **error)
{
	for_each(type, &driver->core_types) {
		if (!type->pmu.branch_depth)
			return fail(error, "this processor has no branch records; use %s",
				    as_stack ? "--stacks auto" : "--count-calls to count calls");
		if (as_stack && !(type->pmu.features & SEP_PMU_CALL_STACK))
			return fail(
				error,
				"this processor's branch records cannot hold a stack; use --stacks auto");
	}
	return true;
}

bool driver_sampling_config(const struct driver *driver, const struct plan *plan,
			    struct sep_config *config, GError **error)
{
	if (plan->buffer_size > SEP_MAX_RING_BYTES)
		return fail(
			error,
			"the driver's buffers hold at most %uM; give a smaller --buffer-size, or --source perf",
			SEP_MAX_RING_BYTES >> 20);
	*config = driver_default_config(plan);
	config->ring_bytes = ring_bytes(plan);
	config->wanted = SEP_WANT_REGISTERS | (plan->stacks ? SEP_WANT_KERNEL_FRAMES : 0);
	/* Both limits grow with the ring, of which one sample may take a quarter. */
	config->max_frames = MIN(config->ring_bytes / 256, SEP_MAX_FRAMES);
	config->max_stack_bytes = config->ring_bytes / 8;
	if (plan->stacks == STACKS_LBR) {
		config->wanted |= SEP_WANT_CALL_STACK;
		config->max_branches = SEP_MAX_BRANCHES;
		return check_branch_records(driver, true, error);
	}
	if (copies_stacks(plan))
		config->wanted |= SEP_WANT_USER_STACK;
	if (plan->stacks == STACKS_FP || plan->stacks == STACKS_AUTO)
		config->wanted |= SEP_WANT_USER_FRAMES;
	if (plan->branches || plan->estimate_calls) {
		config->wanted |= SEP_WANT_BRANCHES;
		config->max_branches = plan->estimate_calls ? SEP_MAX_BRANCHES : plan->branches;
		return check_branch_records(driver, false, error);
	}
	return true;
}
