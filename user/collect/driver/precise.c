#include "collect/driver/precise.h"
#include "events/constraints.h"

enum {
	INTEL_INSTRUCTIONS = 0x00c0,
	INTEL_INSTRUCTIONS_DISTRIBUTED = 0x01c0, /* PDIR, on counter 1 alone */
	INTEL_RETIRED_OPERATIONS = 0x01c2,
	/* Cycles in which fewer than sixteen retire, which is all of them. */
	INTEL_EVERY_CYCLE = 16 << 24 | 1 << 23,
	AMD_RETIRED_OPERATIONS = 0xc1,
};

static bool check_precision(const struct sep_pmu_info *pmu, const char *name, GError **error)
{
	static const char *const reasons[] = {
		[SEP_PRECISION_ABSENT] =
			"this processor offers neither PEBS nor IBS (most virtual machines hide them); leave out :p",
		[SEP_PRECISION_UNKNOWN_FORMAT] =
			"the driver does not know this processor's PEBS format; use --source perf",
		[SEP_PRECISION_BARRED_BY_PTI] =
			"PEBS is unsafe under page-table isolation; boot with pti=off, or use --source perf",
		[SEP_PRECISION_BARRED_BY_KVM] =
			"PEBS could corrupt a KVM guest; run `sudo rmmod kvm_intel`, or use --source perf",
	};

	return pmu->precision == SEP_PRECISION_READY ||
	       fail(error, "%s cannot be precise: %s", name, reasons[pmu->precision]);
}

static bool use_ibs(const char *name, struct sep_assignment *assignment, uint64_t *counters,
		    GError **error)
{
	if (assignment->code != AMD_CYCLES && assignment->code != AMD_RETIRED_OPERATIONS)
		return fail(
			error,
			"%s cannot be precise: IBS samples by cycles or by operations (r00c1) only; leave out :p",
			name);
	assignment->code = assignment->code == AMD_CYCLES ? 0 : SEP_IBS_COUNT_OPS;
	*counters = COUNTER(SEP_COUNTER_IBS);
	return true;
}

/* Before Ice Lake only retirement events can be precise, so one stands in for cycles. */
static void use_fixed_format(const struct sep_pmu_info *pmu, struct sep_assignment *assignment,
			     uint64_t *counters, bool *best_taken)
{
	bool cycles = assignment->code == INTEL_CYCLES;

	if (!cycles && assignment->code != INTEL_INSTRUCTIONS)
		return;
	if (!*best_taken) {
		assignment->code = INTEL_INSTRUCTIONS_DISTRIBUTED;
		*counters = COUNTER(1);
		*best_taken = true;
	} else if (cycles) {
		assignment->code =
			pmu->pebs_format == 2 ? INTEL_RETIRED_OPERATIONS : INTEL_INSTRUCTIONS;
	}
	if (cycles)
		assignment->code |= INTEL_EVERY_CYCLE;
}

static void use_adaptive_format(const struct sep_assignment *assignment, uint64_t *counters,
				bool *best_taken)
{
	uint64_t best = COUNTER(SEP_COUNTER_FIXED(0));

	if (assignment->code != INTEL_INSTRUCTIONS)
		return;
	/* Golden Cove's counter 0 cannot sample this event precisely. */
	*counters = !*best_taken && *counters & best ? best : *counters & ~best & ~COUNTER(0);
	*best_taken = true;
}

bool driver_make_precise(const struct sep_pmu_info *pmu, const char *name,
			 struct sep_assignment *assignment, uint64_t *counters, bool *best_taken,
			 GError **error)
{
	if (!check_precision(pmu, name, error))
		return false;
	assignment->flags |= SEP_EVENT_PRECISE;
	if (pmu->vendor == SEP_VENDOR_AMD)
		return use_ibs(name, assignment, counters, error);
	if (pmu->pebs_format < 4)
		use_fixed_format(pmu, assignment, counters, best_taken);
	else
		use_adaptive_format(assignment, counters, best_taken);
	*counters &= pmu->precise_counters;
	return *counters ||
	       fail(error, "%s cannot be precise on any counter that counts it; leave out :p",
		    name);
}
