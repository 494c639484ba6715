#include "count/counting.h"

#include <linux/perf_event.h>
#include <string.h>

#include "collect/driver/assign.h"
#include "collect/driver/load.h"
#include "collect/driver/sampler.h"

void counting_note(struct counting *counting, const char *text)
{
	if (!g_ptr_array_find_with_equal_func(counting->notes, text, g_str_equal, NULL))
		g_ptr_array_add(counting->notes, g_strdup(text));
}

static bool list_places(struct counting *counting, bool each_cpu, GError **error)
{
	const struct plan *plan = counting->plan;
	struct cpus online;

	if (each_cpu) {
		cpus_online(&online);
		for_each_cpu(cpu, &online)
			if (!plan->some_cpus || cpus_has(&plan->cpus, cpu))
				array_push(&counting->places, cpu);
	} else {
		array_push(&counting->places, ANY_CPU);
	}
	counting->counts =
		g_new0(struct count, (size_t)counting->places.count * plan->events.count);
	return counting->places.count || fail(error, "none of the CPUs given with -C is online");
}

static bool claim(struct counting *counting, struct driver *driver, GError **error)
{
	const struct plan *plan = counting->plan;
	struct sep_config config = driver_default_config();
	assignment_list assignments = { 0 };
	/* The driver is told of software events, which it skips, to keep the numbers. */
	g_autofree struct event *items =
		g_memdup2(plan->events.items, plan->events.count * sizeof(*items));
	event_list events = { items, plan->events.count };

	for_each(event, &events)
		event->perf_type = is_core_event(event) ? event->perf_type : PERF_TYPE_SOFTWARE;
	if (plan->some_cpus)
		memcpy(config.cpus, plan->cpus.bits, sizeof(config.cpus));

	bool claimed = driver_check_sole_use(driver, plan, error) &&
		       driver_place(driver, &events, 0, &assignments, error) &&
		       driver_claim(driver, &config, &assignments, error);

	array_free(&assignments);
	return claimed;
}

static bool open_driver(struct counting *counting, GError **error)
{
	g_autoptr(driver_t) driver = driver_open(error);

	if (driver && claim(counting, driver, error))
		counting->driver = g_steal_pointer(&driver);
	g_prefix_error(error, "the driver cannot be used: ");
	return counting->driver;
}

static void prefer_driver(struct counting *counting)
{
	g_autoptr(GError) error = NULL;

	if (open_driver(counting, &error) || !driver_kernel_found_pmu())
		return;

	g_autofree char *note =
		g_strconcat("Counting through perf_event, since ", error->message, NULL);

	counting_note(counting, note);
}

bool counting_open(struct counting *counting, GError **error)
{
	const struct plan *plan = counting->plan;
	bool needs_cores = false;

	for_each(event, &plan->events)
		needs_cores |= is_core_event(event);
	/* The driver counts by CPU, and cannot tell one process from another. */
	if (needs_cores && plan->source == SOURCE_DRIVER && !open_driver(counting, error))
		return false;
	if (needs_cores && plan->source == SOURCE_AUTO && plan->system_wide)
		prefer_driver(counting);
	if (counting->driver && !plan->system_wide)
		counting_note(
			counting,
			"The driver counts all that runs on the CPUs, not one program alone; --source perf follows a program.");
	return list_places(counting,
			   counting->by_cpu || counting->driver || plan->system_wide ||
				   plan->some_cpus ||
				   (needs_cores && processor_here()->type_count > 1),
			   error) &&
	       counting_perf_open(counting, error);
}

bool counting_enable(struct counting *counting, bool on, GError **error)
{
	counting_perf_enable(counting, on);
	return !counting->driver ||
	       driver_command(counting->driver, on ? SEP_CMD_RESUME : SEP_CMD_PAUSE, error);
}

static void read_driver(struct counting *counting, uint32_t place)
{
	const event_list *events = &counting->plan->events;
	uint32_t cpu = counting->places.items[place];
	const struct sep_ring_control *control = driver_control(counting->driver, cpu);
	unsigned core_type = processor_type_of(processor_here(), cpu);

	if (control->trouble)
		counting_note(
			counting,
			"Another program changed the counters, or a CPU could not take part, so counts are wrong. Stop other profilers, and count again.");
	for (uint32_t i = 0; i < events->count; i++) {
		const struct event *event = &events->items[i];
		const struct sep_event_total *total = &control->events[i];

		if (is_core_event(event) && !event_is_lacking(event, core_type))
			*counting_at(counting, place, i) =
				(struct count){ total->count * event_scale(event, core_type),
						sep_extent(total->running_ns, total->pace),
						sep_extent(control->enabled_ns, control->pace),
						true };
	}
}

bool counting_read(struct counting *counting, GError **error)
{
	memset(counting->counts, 0,
	       sizeof(struct count) * counting->places.count * counting->plan->events.count);
	if (counting->driver && !driver_command(counting->driver, SEP_CMD_SYNC, error))
		return false;
	for (uint32_t place = 0; counting->driver && place < counting->places.count; place++)
		read_driver(counting, place);
	counting_perf_read(counting);
	return true;
}

void counting_close(struct counting *counting)
{
	counting_perf_close(counting);
	driver_close(counting->driver);
	array_free(&counting->places);
	g_free(counting->counts);
}
