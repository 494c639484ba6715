#include "resolve/jit/versions.h"

#include "base/clock.h"
#include "store/facts.h"
#include "store/writer.h"

/* A sample's time is rounded down to this, and code may run as soon as it is announced. */
#define TIME_STEP (10 * MICROSECOND)

struct splitter {
	struct recording *recording;
	struct jit_image *const *images;
	uint64_t origin;
	/* For the rows that were there at first: whether it, or any caller, depends on the time. */
	bool *unsettled_locations, *unsettled_calls;
	ARRAY(uint32_t) frames;
	bool has_unknown;
};

static uint32_t location_then(struct splitter *splitter, uint32_t row, uint64_t time)
{
	if (!splitter->unsettled_locations[row])
		return row;

	struct location location = splitter->recording->locations.items[row];
	struct jit_image *jit = splitter->images[location.module];
	struct tenants tenants = location_tenants(jit, &location);
	uint32_t tenant = catalogue_tenant_at(&jit->catalogue, tenants, time);

	splitter->has_unknown |= tenant == TENANT_UNKNOWN;
	location.version = tenant == TENANT_UNKNOWN ? TENANT_UNKNOWN : tenants.count - 1 - tenant;
	return table_intern(&splitter->recording->locations, location);
}

static uint32_t stack_then(struct splitter *splitter, uint32_t stack, uint64_t time)
{
	__auto_type calls = &splitter->recording->calls;

	for (; splitter->unsettled_calls[stack]; stack = calls->items[stack].caller)
		array_push(&splitter->frames, calls->items[stack].location);
	while (splitter->frames.count) {
		uint32_t location = splitter->frames.items[--splitter->frames.count];
		struct call call = { stack, location_then(splitter, location, time) };

		stack = table_intern(calls, call);
	}
	return stack;
}

static void split_sample(void *context, struct sample *sample)
{
	struct splitter *splitter = context;
	struct point point = splitter->recording->points.items[sample->point];
	uint64_t time = splitter->origin + sample->time + TIME_STEP;

	if (splitter->unsettled_locations[point.location] ||
	    splitter->unsettled_locations[point.from]) {
		point.location = location_then(splitter, point.location, time);
		point.from = location_then(splitter, point.from, time);
		sample->point = table_intern(&splitter->recording->points, point);
	}
	sample->stack = stack_then(splitter, sample->stack, time);
}

bool jit_split_versions(struct recording *recording, struct jit_image *const *images,
			GError **error)
{
	g_autofree bool *locations = g_new0(bool, recording->locations.count);
	g_autofree bool *calls = g_new0(bool, recording->calls.count);
	struct splitter splitter = { recording, images, fact_number(recording, "origin"), locations,
				     calls };
	bool needed = false;

	for (uint32_t i = 1; i < recording->locations.count; i++) {
		const struct location *location = &recording->locations.items[i];
		struct jit_image *jit = images[location->module];

		needed |= locations[i] = jit && location_tenants(jit, location).count > 1;
	}
	for (uint32_t i = 1; needed && i < recording->calls.count; i++)
		calls[i] = locations[recording->calls.items[i].location] ||
			   calls[recording->calls.items[i].caller];

	bool done = !needed || writer_rewrite(recording, split_sample, &splitter, error);

	if (splitter.has_unknown)
		note_add(
			recording, "jit",
			"Some JIT code has no name because other code took its address at about that time, and a perf map does not say when. 'sepctl record --jit-env' gets the times from Node, and --java-agent from Java.");
	array_free(&splitter.frames);
	return done;
}
