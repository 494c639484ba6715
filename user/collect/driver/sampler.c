#include "collect/driver/sampler.h"

#include "collect/driver/account.h"
#include "collect/driver/assign.h"
#include "collect/driver/config.h"
#include "collect/driver/rings.h"
#include "collect/totals/totals.h"
#include "system/file.h"

struct driver_sampler {
	struct source source;
	struct driver *driver;
	assignment_list assignments;
	struct driver_rings rings;
	bool batches; /* samples wait in the processor's buffer until they are asked for */
};

static bool sampler_enable(struct source *source, bool on, GError **error)
{
	struct driver_sampler *sampler = (void *)source;

	return driver_command(sampler->driver, on ? SEP_CMD_RESUME : SEP_CMD_PAUSE, error);
}

static void sampler_drain(struct source *source, struct collection *collection)
{
	struct driver_sampler *sampler = (void *)source;

	if (sampler->batches)
		driver_command(sampler->driver, SEP_CMD_FLUSH, NULL);
	driver_rings_offer(&sampler->rings);
}

static void check_event(const struct driver_sampler *sampler, const struct event *event,
			struct collection *collection)
{
	/* A period that follows the rate is known only from its samples. */
	enum { FEWEST_SAMPLES = 100 };
	size_t position = event - collection->plan->events.items;
	struct event_total total = { 0 };

	for (uint32_t cpu = 0; cpu < sampler->driver->cpu_count; cpu++) {
		const struct ring_reader *reader = &sampler->rings.readers[cpu];

		if (!event->period && reader->samples[position] < FEWEST_SAMPLES)
			continue;
		total.counted += driver_control(sampler->driver, cpu)->events[position].count;
		total.sampled += reader->periods[position];
		total.pending +=
			event->period ? 2 * event->period
				      : 10 * reader->periods[position] / reader->samples[position];
	}
	totals_check_event(collection, event->name, total, false);
}

static void sampler_finish(struct source *source, struct collection *collection)
{
	struct driver_sampler *sampler = (void *)source;

	driver_rings_empty(&sampler->rings);
	for (uint32_t cpu = 0; cpu < sampler->driver->cpu_count; cpu++) {
		const struct sep_ring_control *control = driver_control(sampler->driver, cpu);

		if (control->enabled_ns)
			collection_tally(collection, cpu, control->taken,
					 sampler->rings.readers[cpu].kept, control->lost);
	}
	driver_account(sampler->driver, &sampler->assignments, collection);
	for_each(event, &collection->plan->events)
		check_event(sampler, event, collection);
}

static void sampler_close(struct source *source)
{
	struct driver_sampler *sampler = (void *)source;

	driver_rings_free(&sampler->rings);
	driver_close(sampler->driver);
	array_free(&sampler->assignments);
	g_free(sampler);
}

static const struct source_ops sampler_ops = { sampler_enable, sampler_drain, sampler_finish,
					       sampler_close };

static bool kvm_mediates(const char *module)
{
	g_autofree char *mediated =
		file_text("/sys/module/%s/parameters/enable_mediated_pmu", module);

	return !g_strcmp0(mediated, "Y");
}

bool driver_check_sole_use(const struct driver *driver, const struct plan *plan, GError **error)
{
	if (kvm_mediates("kvm_intel") || kvm_mediates("kvm_amd"))
		return fail(error,
			    "KVM hands the PMU to its guests here; turn off enable_mediated_pmu");
	for_each(type, &driver->core_types)
		if (type->pmu.features & SEP_PMU_UNGUARDED && plan->source != SOURCE_DRIVER)
			return fail(
				error,
				"it cannot lock perf out of perfmon v%u's counters; if nothing else uses them, give --source driver",
				type->pmu.version);
	return true;
}

static uint32_t turns_of(const assignment_list *assignments,
			 const struct sep_assignment *assignment)
{
	uint32_t turns = 1;

	for_each(other, assignments)
		if (assignment->group != SEP_GROUP_ALWAYS &&
		    other->core_type == assignment->core_type)
			turns = MAX(turns, other->group);
	return turns;
}

static void add_streams(struct driver_sampler *sampler, const struct sep_core_type *type,
			struct driver_stream *streams, struct collection *collection)
{
	const struct plan *plan = collection->plan;
	const struct sep_pmu_info *pmu = &type->pmu;
	unsigned position = driver_type_position(type);
	uint32_t flags = (plan->stacks ? SAMPLE_STACK_WANTED : 0) |
			 (plan->stacks == STACKS_LBR ? SAMPLE_BRANCHES_ARE_CALLS : 0);

	for_each(assignment, &sampler->assignments) {
		if (assignment->core_type != pmu->core_type ||
		    assignment->event >= plan->events.count)
			continue;

		const struct event *event = &plan->events.items[assignment->event];

		streams[assignment->event] = (struct driver_stream){
			pmu,
			processor_here()->types[position].design,
			assignment,
			{ .event_type = collection_event_type(collection, event), .flags = flags },
			turns_of(&sampler->assignments, assignment) * event_scale(event, position)
		};
		sampler->batches |= assignment->flags & SEP_EVENT_PRECISE && pmu->pebs_format;
	}
}

static void prepare_readers(struct driver_sampler *sampler, struct collection *collection)
{
	const struct driver *driver = sampler->driver;

	/* In the order given, whatever the order of the assignments. */
	for_each(event, &collection->plan->events)
		collection_event_type(collection, event);
	driver_rings_init(&sampler->rings, sampler->driver, collection);
	for (uint32_t i = 0; i < driver->core_types.count; i++)
		add_streams(sampler, &driver->core_types.items[i], sampler->rings.streams[i],
			    collection);
}

static bool claim(struct driver_sampler *sampler, const struct plan *plan, GError **error)
{
	struct driver *driver = sampler->driver;
	struct sep_config config;

	if (!driver_check_sole_use(driver, plan, error) ||
	    !driver_config_for(driver, plan, &config, error) ||
	    !driver_place(driver, &plan->events, plan->frequency, &sampler->assignments, error))
		return false;
	for_each(assignment, &sampler->assignments)
		if (plan->data_addresses && assignment->flags & SEP_EVENT_PRECISE)
			assignment->flags |= SEP_EVENT_MEMORY;
	return driver_claim(driver, &config, &sampler->assignments, error);
}

struct source *driver_sampler_open(struct collection *collection, GError **error)
{
	struct driver_sampler *sampler = g_new0(struct driver_sampler, 1);

	sampler->source.ops = &sampler_ops;
	sampler->driver = driver_open(error);
	if (!sampler->driver || !claim(sampler, collection->plan, error)) {
		sampler_close(&sampler->source);
		return NULL;
	}
	prepare_readers(sampler, collection);
	collection_watch(collection, sampler->driver->device);
	fact_set_text(collection->recording, "source", "driver");
	return &sampler->source;
}
