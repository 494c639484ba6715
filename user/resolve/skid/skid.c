#include "resolve/skid/skid.h"

#include "base/sort.h"
#include "resolve/skid/causes.h"

enum { LONGEST_ASSUMED_SKID = 24 };

static bool can_skid(const struct recording *recording, const struct point *point)
{
	const struct event_type *event_type = &recording->event_types.items[point->event_type];

	return !(point->flags & POINT_EXACT) &&
	       (event_type->kind == KIND_SAMPLED || event_type->kind == KIND_RUNNING) &&
	       event_type->cause != CAUSE_EXACT;
}

struct sampled {
	uint64_t place; /* the module above the offset; an overlap would only slow the search */
	uint32_t point, node;
};

typedef ARRAY(struct sampled) sampled_list;

/* In address order, each function is still in the cache when its points are looked up. */
static void list_sampled(const struct graph *graph, const struct point_sum *sums, sampled_list *all)
{
	const struct recording *recording = graph->recording;

	array_reserve(all, recording->points.count);
	for (uint32_t row = 1; row < recording->points.count; row++) {
		const struct point *point = &recording->points.items[row];
		const struct location *location = &recording->locations.items[point->location];

		if (sums[row].count && can_skid(recording, point) &&
		    graph->images[location->module])
			array_push(all, (struct sampled){ (uint64_t)location->module << 48 ^
								  location->offset,
							  row });
	}
	array_sort_by_first(all);
}

static void expect_sampled(struct graph *graph, sampled_list *all)
{
	enum { NEAR = 8, FAR = 16 };
	const struct point *points = graph->recording->points.items;

	for_each(sampled, all) {
		if (array_last(all) - sampled >= FAR) {
			__builtin_prefetch(&points[sampled[FAR].point]);
			__builtin_prefetch(&graph->recording->locations
						    .items[points[sampled[NEAR].point].location]);
		}
		sampled->node = graph_expect(graph, points[sampled->point].location);
	}
}

/* Decodes the sampled functions, and lists for each event type the points in code that was read. */
static void find_suspects(struct graph *graph, const struct point_sum *sums, suspect_list *suspects)
{
	const struct recording *recording = graph->recording;
	sampled_list all = { 0 };

	list_sampled(graph, sums, &all);
	expect_sampled(graph, &all);
	graph_decode_expected(graph);
	for_each(sampled, &all) {
		if (!(graph_flags(graph, sampled->node) & NODE_EXISTS))
			continue;
		graph->flags.items[sampled->node] |= NODE_SAMPLED;
		array_push(&suspects[recording->points.items[sampled->point].event_type],
			   (struct suspect){ sampled->point, sampled->node,
					     sums[sampled->point].count });
	}
	array_free(&all);
	for (uint32_t event_type = 0; event_type < recording->event_types.count; event_type++)
		for_each(suspect, &suspects[event_type]) {
			suspects_fetch_ahead(graph, &suspects[event_type], suspect);
			ways_learn(graph, &recording->points.items[suspect->point], suspect->node);
		}
}

/* Without calibration: mostly short, with a long tail. */
static void assume_skid(struct skid *skid)
{
	*skid = (struct skid){ .chances[1] = 1 };
	for (unsigned distance = 2; distance <= LONGEST_ASSUMED_SKID; distance++)
		skid->chances[distance] = 0.75F * skid->chances[distance - 1];
	skid_normalise(skid);
}

static void correct_event_type(struct graph *graph, uint32_t event_type,
			       const suspect_list *suspects)
{
	enum event_cause cause = graph->recording->event_types.items[event_type].cause;
	struct skid skid;

	if (!calibration_skid(graph->recording, event_type, &skid))
		assume_skid(&skid);
	/* Instructions that all count alike are spread as execution is, which no skid changes. */
	if (cause == CAUSE_INSTRUCTION ||
	    (cause == CAUSE_TIME && (!skid.measured || skid.chances[1] > 0.9)))
		skid_step_back(graph, suspects, cause == CAUSE_TIME);
	else
		skid_spread_back(graph, suspects, cause, &skid);
}

/* A counting sort: each point's blames are together already, and there may be very many. */
static void sort_blames(struct recording *recording)
{
	g_autofree uint32_t *starts = g_new0(uint32_t, recording->points.count + 1);
	struct names *names = &recording->names;
	g_autofree struct blame *unsorted =
		g_memdup2(names->blames.items, names->blames.count * sizeof(*unsorted));

	for_each(blame, &names->blames)
		starts[blame->point + 1]++;
	for (uint32_t point = 1; point < recording->points.count; point++)
		starts[point] += starts[point - 1];
	for (uint32_t i = 0; i < names->blames.count; i++)
		names->blames.items[starts[unsorted[i].point]++] = unsorted[i];
}

void skid_correct(struct recording *recording, struct image *const *images, bool by_function)
{
	const struct point_sum *sums = recording_sum_points(recording, NULL);
	g_autofree suspect_list *suspects = g_new0(suspect_list, recording->event_types.count);
	struct graph graph;

	/* Samples that cannot be read need no correction; whoever reads them next says why. */
	if (!sums)
		return;
	graph_init(&graph, recording, images);
	graph.by_function = by_function;
	find_suspects(&graph, sums, suspects);
	for (uint32_t event_type = 0; event_type < recording->event_types.count; event_type++) {
		if (suspects[event_type].count)
			correct_event_type(&graph, event_type, &suspects[event_type]);
		array_free(&suspects[event_type]);
	}
	causes_settle(&graph);
	sort_blames(recording);
	graph_free(&graph);
}
