#include "collect/driver/account.h"

#include "store/writer.h"

/* The totals go on; only the list stops growing. */
enum { MOST_GAPS_LISTED = 256 };

#define LEAST_PERCENT_NOTED 0.1

void driver_account_gap(struct recording *recording, uint32_t cpu, const struct sep_gap *gap)
{
	struct run_info *info = &recording->info;

	info->throttled++;
	if (info->gaps.count < MOST_GAPS_LISTED)
		array_push(&info->gaps, (struct throttle_gap){ .cpu = cpu,
							       .start = gap->start - info->origin,
							       .end = gap->end - info->origin });
}

static void account_for_shortfall(const struct driver *driver, bool precise,
				  struct recording *recording)
{
	struct run_info *info = &recording->info;
	uint64_t taken = 0;
	double worst = 0;

	for (uint32_t cpu = 0; cpu < driver->cpu_count; cpu++) {
		const struct sep_ring_control *control = driver_control(driver, cpu);

		taken += control->taken;
		info->filtered += control->filtered;
		info->throttled_time += control->throttled_ns;
		if (control->throttled_ns)
			worst = MAX(worst, (double)control->throttled_ns / control->enabled_ns);
	}
	if (info->throttled_time)
		note_add(
			recording, "throttled",
			"The driver throttled sampling for up to %.1f%% of a CPU's time, so totals are short. Lower the rate, or lengthen the period.",
			100 * worst);

	double percent = 100.0 * info->filtered / MAX(info->filtered + taken, 1);

	/* Precise samples are dropped for being of the other mode, which was not asked for. */
	if (!precise && percent >= LEAST_PERCENT_NOTED)
		note_add(
			recording, "driver",
			"%.1f%% of samples came just as the program entered the kernel, and have no address, so totals are short. Leave out :u, or add :p.",
			percent);
}

static void account_for_trouble(const struct driver *driver, struct recording *recording)
{
	static const struct {
		uint64_t trouble;
		const char *text;
	} notes[] = {
		{ SEP_TROUBLE_DISTURBED,
		  "another program changed the counters, so samples are missing or of the wrong event. Stop perf and other profilers, and record again" },
		{ SEP_TROUBLE_ABSENT,
		  "sampling could not begin after it came online or woke, so samples are missing. Record again" },
		{ SEP_TROUBLE_KVM,
		  "sampling ended early because KVM was loaded, beside which PEBS is unsafe. Record again without :p" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(notes); i++) {
		uint32_t first = 0, count = 0;

		for (uint32_t cpu = 0; cpu < driver->cpu_count; cpu++)
			if (driver_control(driver, cpu)->trouble & notes[i].trouble && !count++)
				first = cpu;
		if (count)
			note_add(recording, "driver", "On CPU %u%s, %s.", first,
				 count > 1 ? " and others" : "", notes[i].text);
	}
}

/* Returns the share of the time for which the event had a counter. */
static double account_for_event(const struct driver *driver, uint32_t event, const char *name,
				struct recording *recording)
{
	struct counted_event total = { .event = run_info_text(&recording->info, name) };

	for (uint32_t cpu = 0; cpu < driver->cpu_count; cpu++) {
		const struct sep_ring_control *control = driver_control(driver, cpu);

		if (!control->events[event].running_ns)
			continue;
		total.count += control->events[event].count;
		total.running += control->events[event].running_ns;
		total.enabled += control->enabled_ns - control->throttled_ns;
	}
	array_push(&recording->info.counted, total);
	return total.enabled ? (double)total.running / total.enabled : 0;
}

void driver_account(const struct driver *driver, const assignment_list *assignments,
		    struct collection *collection)
{
	const event_list *events = &collection->plan->events;
	struct recording *recording = collection->recording;
	double least_share = 1;
	bool precise = false;

	for_each(event, events) {
		const struct event_type *event_type =
			&recording->event_types.items[collection_event_type(collection, event)];
		double share =
			account_for_event(driver, event - events->items,
					  recording_text(recording, event_type->name), recording);

		least_share = MIN(least_share, share);
	}
	for_each(assignment, assignments) {
		collection->multiplexed |= assignment->group > 1;
		precise |= assignment->flags & SEP_EVENT_PRECISE;
	}
	if (collection->multiplexed)
		note_multiplexing(recording, least_share);
	account_for_shortfall(driver, precise, recording);
	account_for_trouble(driver, recording);
}
