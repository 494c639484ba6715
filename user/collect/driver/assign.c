/* Putting events on counters. */
#include "collect/driver/driver.h"
#include "events/assign.h"
#include "events/constraints.h"
#include "events/precise.h"
#include "system/file.h"

#define MODES (SEP_EVENT_USER | SEP_EVENT_KERNEL)

enum {
	INTEL_INSTRUCTIONS = 0x00c0,
	INTEL_INSTRUCTIONS_DISTRIBUTED = 0x01c0, /* PDIR, on counter 1 alone */
	INTEL_RETIRED_OPERATIONS = 0x01c2,
	/* Cycles in which fewer than sixteen retire, which is all of them. */
	INTEL_EVERY_CYCLE = 16 << 24 | 1 << 23,
	LION_COVE_OFFCORE = 0x012a, /* and the next */
	AMD_RETIRED_OPERATIONS = 0xc1,
};

/* One core type's events. Assignment n goes with demand n. */
struct layout {
	const struct sep_pmu_info *pmu;
	unsigned core_type;
	enum design design;
	assignment_list assignments;
	ARRAY(struct demand) demands;
	bool best_taken; /* the one counter with precise distribution */
	unsigned event_count; /* the user's, and then those that are added to them */
};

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
static void use_fixed_format(struct layout *layout, struct sep_assignment *assignment,
			     uint64_t *counters)
{
	bool cycles = assignment->code == INTEL_CYCLES;

	if (!cycles && assignment->code != INTEL_INSTRUCTIONS)
		return;
	if (layout->pmu->precise_counters == COUNTER(0)) {
		/* Goldmont samples any event as it is, and Silvermont needs the stand-in. */
		if (layout->pmu->pebs_format == 3)
			return;
		assignment->code = INTEL_INSTRUCTIONS;
	} else if (!layout->best_taken) {
		assignment->code = INTEL_INSTRUCTIONS_DISTRIBUTED;
		*counters = COUNTER(1);
		layout->best_taken = true;
	} else if (cycles) {
		assignment->code = layout->pmu->pebs_format == 2 ? INTEL_RETIRED_OPERATIONS
								 : INTEL_INSTRUCTIONS;
	}
	if (cycles)
		assignment->code |= INTEL_EVERY_CYCLE;
}

static void use_adaptive_format(struct layout *layout, const struct sep_assignment *assignment,
				uint64_t *counters)
{
	uint64_t best = COUNTER(SEP_COUNTER_FIXED(0));

	if (layout->design == LION_COVE && (assignment->code & 0xfffe) == LION_COVE_OFFCORE)
		*counters &= COUNTER(0);
	if (assignment->code != INTEL_INSTRUCTIONS)
		return;
	/* Golden Cove's counter 0 cannot sample this event precisely. */
	*counters =
		!layout->best_taken && *counters & best ? best : *counters & ~best & ~COUNTER(0);
	layout->best_taken = true;
}

/* Changes the code to one that PEBS or IBS can sample, and narrows `counters` to those that can. */
static bool make_precise(struct layout *layout, const char *name, struct sep_assignment *assignment,
			 uint64_t *counters, GError **error)
{
	static const char *const reasons[] = {
		[SEP_PRECISION_ABSENT] =
			"this processor offers neither PEBS nor IBS (most virtual machines hide them); leave out :p",
		[SEP_PRECISION_UNKNOWN_FORMAT] =
			"the driver does not know this processor's PEBS format; use --source perf",
		[SEP_PRECISION_BARRED_BY_PTI] =
			"PEBS is unsafe under page-table isolation; boot with pti=off, or use --source perf",
	};
	const struct sep_pmu_info *pmu = layout->pmu;

	if (pmu->precision != SEP_PRECISION_READY)
		return fail(error, "%s cannot be precise: %s", name, reasons[pmu->precision]);
	assignment->flags |= SEP_EVENT_PRECISE;
	assignment->code = precise_code_of(layout->design, assignment->code);
	if (pmu->vendor == SEP_VENDOR_AMD)
		return use_ibs(name, assignment, counters, error);
	if (pmu->pebs_format < 4)
		use_fixed_format(layout, assignment, counters);
	else
		use_adaptive_format(layout, assignment, counters);
	*counters &= pmu->precise_counters;
	return *counters ||
	       fail(error, "%s cannot be precise on any counter that counts it; leave out :p",
		    name);
}

static void add_companion(struct layout *layout, uint64_t code, uint32_t event)
{
	struct sep_assignment assignment = {
		.code = code,
		.core_type = layout->pmu->core_type,
		.event = event,
		.flags = array_last(&layout->assignments)->flags & MODES,
	};
	uint64_t counters = counters_for(layout->design, &(struct encoding){ .code = code });

	array_push(&layout->assignments, assignment);
	array_push(&layout->demands,
		   (struct demand){ counters & layout->pmu->counters, .joined = true });
}

static bool add_event(struct layout *layout, const struct event *event,
		      struct sep_assignment assignment, GError **error)
{
	const struct encoding *encoding = &event->on[layout->core_type];
	bool precise = event->precise && (assignment.period || assignment.frequency);
	struct demand demand = {
		.counters = counters_for(layout->design, encoding) & layout->pmu->counters,
		.pair = needs_counter_pair(layout->design, encoding->code),
		.extra = extra_register_of(layout->design, encoding),
		.extra_value = encoding->extra,
		.first_register_only = encoding->first_register_only,
	};

	if (!encoding->code)
		return fail(error, "only the kernel knows the code of %s; use --source perf",
			    event->name);
	if (demand.extra == EXTRA_UNKNOWN)
		return fail(error,
			    "%s needs a register that the driver does not know; use --source perf",
			    event->name);
	if (!demand.counters)
		return fail(error, "this processor has no counter for %s; leave it out",
			    event->name);
	assignment.code = general_code_of(layout->design, encoding->code);
	assignment.extra_value = demand.extra ? encoding->extra : 0;
	if (precise && !make_precise(layout, event->name, &assignment, &demand.counters, error))
		return false;
	array_push(&layout->assignments, assignment);
	array_push(&layout->demands, demand);
	return true;
}

static bool add_events(struct layout *layout, const event_list *events, uint32_t frequency,
		       GError **error)
{
	for_each(event, events) {
		uint64_t companion =
			companion_of(layout->design, event->on[layout->core_type].code);
		struct sep_assignment assignment = {
			.period = frequency ? event->period : 0,
			.frequency = event->period ? 0 : frequency,
			.core_type = layout->pmu->core_type,
			.event = event - events->items,
			.flags = (event->user ? SEP_EVENT_USER : 0) |
				 (event->kernel ? SEP_EVENT_KERNEL : 0),
		};

		if (event_is_lacking(event, layout->core_type) || !event_is_hardware(event))
			continue;
		if (!add_event(layout, event, assignment, error))
			return false;
		if (companion && frequency)
			add_companion(layout, companion, layout->event_count++);
	}
	return layout->event_count <= SEP_MAX_EVENTS ||
	       fail(error, "it takes at most %d events; give fewer", SEP_MAX_EVENTS);
}

/* The driver multiplexes by cycles, which must then count throughout. */
static void add_pacer(struct layout *layout)
{
	struct encoding cycles = { .code = layout->design & ANY_AMD ? AMD_CYCLES : INTEL_CYCLES };
	uint64_t counters = counters_for(layout->design, &cycles);
	uint32_t modes = 0;

	/* Intel's reference clock will do as well, and is seldom wanted. */
	counters |= COUNTER(SEP_COUNTER_FIXED(2));
	for_each(assignment, &layout->assignments)
		modes |= assignment->flags & MODES;
	for_each(assignment, &layout->assignments) {
		if (assignment->code == cycles.code && assignment->flags == modes) {
			layout->demands.items[assignment - layout->assignments.items].pinned = true;
			return;
		}
	}
	if (layout->event_count == SEP_MAX_EVENTS)
		return;
	array_push(&layout->assignments,
		   (struct sep_assignment){ cycles.code, .core_type = layout->pmu->core_type,
					    .event = layout->event_count++, .flags = modes });
	array_push(&layout->demands,
		   (struct demand){ counters & layout->pmu->counters, .pinned = true });
}

/* An erratum of Sandy Bridge to Haswell. It does harm only if the sibling has another event there.
 */
static bool leaks_to_sibling(const struct layout *layout)
{
	enum { FIRST_LEAKING = 0xd0, LAST_LEAKING = 0xd3 };
	static const uint8_t broadwells[] = { 0x3d, 0x47, 0x4f, 0x56 };
	bool leaks = false;

	for_each(assignment, &layout->assignments)
		leaks |= (uint8_t)assignment->code >= FIRST_LEAKING &&
			 (uint8_t)assignment->code <= LAST_LEAKING;
	return leaks && layout->design & (SANDY_BRIDGE | HASWELL) &&
	       !memchr(broadwells, layout->pmu->model, sizeof(broadwells)) &&
	       file_number("/sys/devices/system/cpu/smt/active", 0);
}

static bool assign(struct layout *layout, GError **error)
{
	if (!assign_together(layout->demands.items, layout->demands.count)) {
		if (leaks_to_sibling(layout))
			return fail(
				error,
				"multiplexed memory events would leak into the sibling thread's counters; give fewer events, or --source perf");
		add_pacer(layout);
	}
	return assign_in_groups(layout->demands.items, layout->demands.count) ||
	       fail(error, "this processor has too few counters for these events; give others");
}

/* Last, so that they take only counters that nothing else wants. */
static void add_twins(struct layout *layout, const event_list *events)
{
	uint64_t spare = layout->pmu->counters & GENERAL_COUNTERS;

	for_each(demand, &layout->demands)
		spare &= ~((demand->pair ? 3ULL : 1ULL) << demand->counter);
	for (unsigned n = 0, count = layout->demands.count; n < count; n++) {
		struct sep_assignment precise = layout->assignments.items[n];
		uint32_t twin = driver_twin_of(events, precise.event);

		/* Events that have an extra register may count only under PEBS. */
		if (!(precise.flags & SEP_EVENT_PRECISE) || twin == precise.event ||
		    layout->demands.items[n].extra ||
		    layout->demands.items[n].group != SEP_GROUP_ALWAYS)
			continue;

		const struct encoding *own = &events->items[precise.event].on[layout->core_type];
		uint64_t counters = counters_for(layout->design, own) & spare;

		if (!counters)
			continue;
		array_push(&layout->assignments,
			   (struct sep_assignment){ general_code_of(layout->design, own->code),
						    .core_type = precise.core_type, .event = twin,
						    .flags = precise.flags & MODES });
		array_push(&layout->demands,
			   (struct demand){ .counter = __builtin_ctzll(counters) });
		spare &= ~COUNTER(array_last(&layout->demands)->counter);
	}
}

static struct sep_assignment finished(struct sep_assignment assignment, const struct demand *demand,
				      enum design design)
{
	static const uint8_t first_registers[EXTRA_KINDS] = {
		[EXTRA_OFFCORE] = SEP_EXTRA_OFFCORE_0,
		[EXTRA_LOAD_LATENCY] = SEP_EXTRA_LOAD_LATENCY,
		[EXTRA_FRONTEND] = SEP_EXTRA_FRONTEND,
	};

	assignment.counter = demand->counter;
	assignment.group = demand->group;
	if (demand->pinned && demand->group == SEP_GROUP_ALWAYS)
		assignment.flags |= SEP_EVENT_PACE;
	assignment.extra_register = first_registers[demand->extra] + demand->extra_number;
	if (demand->extra == EXTRA_OFFCORE)
		assignment.code = offcore_code(design, assignment.code, demand->extra_number);
	if (demand->counter >= SEP_COUNTER_FIXED(0) && demand->counter != SEP_COUNTER_IBS)
		assignment.code = 0;
	return assignment;
}

bool driver_assign(const struct driver *driver, const event_list *events, uint32_t frequency,
		   assignment_list *assignments, GError **error)
{
	bool fits = true;

	for (unsigned i = 0; fits && i < driver->core_types.count; i++) {
		const struct sep_core_type *type = &driver->core_types.items[i];
		struct layout layout = { .pmu = &type->pmu,
					 .core_type = driver_type_position(type),
					 .event_count = events->count };

		layout.design = processor_here()->types[layout.core_type].design;
		fits = add_events(&layout, events, frequency, error) && assign(&layout, error);
		if (fits)
			add_twins(&layout, events);
		for (unsigned n = 0; fits && n < layout.demands.count; n++)
			array_push(assignments, finished(layout.assignments.items[n],
							 &layout.demands.items[n], layout.design));
		array_free(&layout.assignments);
		array_free(&layout.demands);
	}
	return fits;
}
