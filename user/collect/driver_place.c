#include "collect/driver_place.h"

#include "collect/driver_precise.h"

#define GENERAL_COUNTERS UINT64_C(0xffffffff)

struct demand {
	struct sep_placement placement;
	uint64_t counters;
};

typedef ARRAY(struct demand) demand_list;

static uint64_t counters_for(const struct sep_pmu_info *pmu, uint64_t code)
{
	uint64_t counters = GENERAL_COUNTERS;

	if (pmu->vendor == SEP_VENDOR_INTEL && (code == 0xc0 || code == 0x3c))
		counters |= UINT64_C(1) << SEP_COUNTER_FIXED(code == 0x3c);
	return counters & pmu->counters;
}

static bool list_demands(const struct sep_pmu_info *pmu, const event_list *events,
			 uint32_t frequency, demand_list *demands, GError **error)
{
	bool best_taken = false;

	for_each(event, events) {
		struct demand demand = {
			{ .code = event->select,
			  .period = event->period,
			  .frequency = event->period ? 0 : frequency,
			  .core_type = pmu->core_type,
			  .event = event - events->items,
			  .flags = (event->user ? SEP_EVENT_USER : 0) |
				   (event->kernel ? SEP_EVENT_KERNEL : 0) },
			counters_for(pmu, event->select),
		};

		if (!event->has_select)
			return fail(error, "it has no encoding for %s; use --source perf",
				    event->name);
		if (event->precise && !driver_make_precise(pmu, event->name, &demand.placement,
							   &demand.counters, &best_taken, error))
			return false;
		array_push(demands, demand);
	}
	return true;
}

static int by_fewest_counters(const void *first, const void *second)
{
	const struct demand *a = first, *b = second;

	return COMPARE(__builtin_popcountll(a->counters), __builtin_popcountll(b->counters))
		       ?: COMPARE(a->placement.event, b->placement.event);
}

/* Each takes the first group with a counter for it, and there a fixed counter if it can. */
static void assign(demand_list *demands, placement_list *placements)
{
	uint64_t used[SEP_MAX_EVENTS] = { 0 };

	array_sort(demands, by_fewest_counters);
	for_each(demand, demands) {
		struct sep_placement placement = demand->placement;
		unsigned group = 0;

		while (!(demand->counters & ~used[group]))
			group++;

		uint64_t free = demand->counters & ~used[group];

		placement.counter = __builtin_ctzll((free & ~GENERAL_COUNTERS) ?: free);
		placement.group = group + 1;
		if (placement.counter >= SEP_COUNTER_FIXED(0) &&
		    placement.counter != SEP_COUNTER_IBS)
			placement.code = 0;
		used[group] |= UINT64_C(1) << placement.counter;
		array_push(placements, placement);
	}
}

bool driver_place(const struct driver *driver, const event_list *events, uint32_t frequency,
		  placement_list *placements, GError **error)
{
	if (events->count > SEP_MAX_EVENTS)
		return fail(error, "it takes at most %d events; give fewer", SEP_MAX_EVENTS);
	for_each(type, &driver->core_types) {
		demand_list demands = { 0 };
		bool listed = list_demands(&type->pmu, events, frequency, &demands, error);

		if (listed)
			assign(&demands, placements);
		array_free(&demands);
		if (!listed)
			return false;
	}
	return true;
}
