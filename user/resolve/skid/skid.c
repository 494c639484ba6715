#include "resolve/skid/skid.h"

#include "base/sort.h"
#include "resolve/skid/paths.h"

enum { LONGEST_ASSUMED_SKID = 24 };

static bool can_skid(const struct recording *recording, const struct point *point)
{
	const struct event_type *event_type = &recording->event_types.items[point->event_type];

	return !(point->flags & POINT_EXACT) &&
	       (event_type->kind == KIND_SAMPLED || event_type->kind == KIND_RUNNING) &&
	       event_type->cause != CAUSE_EXACT;
}

/* The points that can skid, in address order, and so with those of a function together. */
static void list_skidded(const struct graph *graph, const struct point_sum *sums, skidded_list *all)
{
	const struct recording *recording = graph->recording;

	for (uint32_t row = 1; row < recording->points.count; row++) {
		const struct point *point = &recording->points.items[row];
		const struct location *location = &recording->locations.items[point->location];

		if (sums[row].count && can_skid(recording, point) &&
		    graph->images[location->module])
			array_push(all, (struct skidded_point){ .order = (uint64_t)location->module
										 << 48 ^
									 location->offset,
								.point = row,
								.count = sums[row].count });
	}
	array_sort_by_first(all);
}

/* Decodes the sampled functions, and lists for each event type the points in code that was read. */
static void find_skidded(struct graph *graph, const struct point_sum *sums, skidded_list *lists)
{
	const struct recording *recording = graph->recording;
	skidded_list all = { 0 };

	list_skidded(graph, sums, &all);
	for_each(skidded, &all) {
		const struct point *point = &recording->points.items[skidded->point];

		skidded->node = graph_node_at(graph, point->location);
		if (!skidded->node)
			continue;
		graph->flags.items[skidded->node] |= NODE_SAMPLED;
		array_push(&lists[point->event_type], *skidded);
	}
	array_free(&all);
	for (uint32_t event_type = 0; event_type < recording->event_types.count; event_type++)
		for_each(skidded, &lists[event_type])
			ways_learn(graph, &recording->points.items[skidded->point], skidded->node);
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
			       skidded_list *skidded_points)
{
	enum event_cause cause = graph->recording->event_types.items[event_type].cause;
	struct skid skid;

	if (!calibration_skid(graph->recording, event_type, &skid))
		assume_skid(&skid);
	skid_follow_paths(graph, event_type, skidded_points, &skid);
	if (!skidded_points->count)
		return;
	/* Instructions that all count alike are spread as execution is, which no skid changes. */
	if (cause == CAUSE_INSTRUCTION ||
	    (cause == CAUSE_TIME && (!skid.measured || skid.chances[1] > 0.9)))
		skid_step_back(graph, skidded_points, cause == CAUSE_TIME);
	else
		skid_spread_back(graph, skidded_points,
				 &graph->recording->event_types.items[event_type], &skid);
}

/* A counting sort, in which each point's blames keep their order. */
static void sort_blames(struct recording *recording)
{
	__auto_type blames = &recording->names.blames;
	g_autofree uint32_t *next = g_new0(uint32_t, recording->points.count + 1);
	g_autofree struct blame *unsorted =
		g_memdup2(blames->items, blames->count * sizeof(*unsorted));

	for_each(blame, blames)
		next[blame->point + 1]++;
	for (uint32_t point = 1; point < recording->points.count; point++)
		next[point] += next[point - 1];
	for (uint32_t i = 0; i < blames->count; i++)
		blames->items[next[unsorted[i].point]++] = unsorted[i];
}

void skid_correct(struct recording *recording, struct image *const *images,
		  const struct point_sum *sums)
{
	g_autofree skidded_list *skidded_points =
		g_new0(skidded_list, recording->event_types.count);
	struct graph graph;

	g_assert(recording->names.blames.count == 1);
	graph_init(&graph, recording, images);
	find_skidded(&graph, sums, skidded_points);
	for (uint32_t event_type = 0; event_type < recording->event_types.count; event_type++) {
		if (skidded_points[event_type].count)
			correct_event_type(&graph, event_type, &skidded_points[event_type]);
		array_free(&skidded_points[event_type]);
	}
	causes_settle(&graph);
	graph_free(&graph);
	sort_blames(recording);
}
