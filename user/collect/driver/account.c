#include "collect/driver/account.h"

#include "store/writer.h"

#define LEAST_PERCENT_NOTED 0.1

void driver_account_for_shortfall(const struct driver *driver, bool precise,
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

void driver_account_for_trouble(const struct driver *driver, struct recording *recording)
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
		  "sampling ended early because a hypervisor was loaded, beside which PEBS is unsafe. Record again with --source perf" },
		{ SEP_TROUBLE_UNSERVED,
		  "counters overflowed and their interrupts did not arrive, so samples are missing. Stop other profilers, and run `sudo sepctl doctor --self-test`" },
		{ SEP_TROUBLE_GUEST,
		  "a thread ran a KVM guest, and had no exact samples from then until it left the CPU. To see its time, give --no-precise and no :p" },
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

uint64_t driver_count_of(const struct sep_ring_control *control, const event_list *events,
			 uint32_t event)
{
	const struct sep_event_total *twin = &control->events[driver_twin_of(events, event)];

	return control->trouble & SEP_TROUBLE_UNSERVED && twin->running_ns
		       ? twin->count
		       : control->events[event].count;
}

double driver_account_for_event(const struct driver *driver, const event_list *events,
				uint32_t event, const char *name, struct recording *recording)
{
	struct counted_event total = { .event = run_info_text(&recording->info, name) };

	for (uint32_t cpu = 0; cpu < driver->cpu_count; cpu++) {
		const struct sep_ring_control *control = driver_control(driver, cpu);

		if (!control->events[event].running_ns)
			continue;
		total.count += driver_count_of(control, events, event);
		total.running += control->events[event].running_ns;
		total.enabled += control->enabled_ns - control->throttled_ns;
	}
	array_push(&recording->info.counted, total);
	return total.enabled ? (double)total.running / total.enabled : 0;
}
