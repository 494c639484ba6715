#include "resolve/skid.h"

#include "resolve/skid_causes.h"

enum { LONGEST_ASSUMED_SKID = 24 };

static void count_samples(void *context, const struct sample *samples, size_t count)
{
	uint64_t *counts = context;

	for (size_t i = 0; i < count; i++)
		counts[samples[i].point] += samples[i].count;
}

static bool can_skid(const struct recording *recording, const struct point *point)
{
	const struct measure *measure = &recording->measures.items[point->measure];

	return !(point->flags & POINT_EXACT) &&
	       (measure->kind == MEASURE_SAMPLED || measure->kind == MEASURE_RUNNING) &&
	       measure->cause != CAUSE_EXACT;
}

/* Decodes the sampled functions, and lists for each measure the points in code that was read. */
static void find_suspects(struct graph *graph, const uint64_t *counts, suspect_list *suspects)
{
	struct recording *recording = graph->recording;
	g_autofree uint32_t *nodes = g_new0(uint32_t, recording->locations.count);

	for (uint32_t row = 1; row < recording->points.count; row++) {
		const struct point *point = &recording->points.items[row];
		uint32_t *node = &nodes[point->location];

		if (!counts[row] || !can_skid(recording, point))
			continue;
		if (!*node)
			*node = graph_node_at(graph, point->location);
		if (!*node)
			continue;
		ways_learn(graph, point, *node);
		array_push(&suspects[point->measure], (struct suspect){ row, *node, counts[row] });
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

static void correct_measure(struct graph *graph, uint32_t measure, const suspect_list *suspects)
{
	enum event_cause cause = graph->recording->measures.items[measure].cause;
	bool anything_can_cause = cause == CAUSE_TIME || cause == CAUSE_INSTRUCTION;
	struct skid skid;

	if (!calibration_skid(graph->recording, measure, &skid))
		assume_skid(&skid);
	if (anything_can_cause && (!skid.measured || skid.chances[1] > 0.9))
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

void skid_correct(struct recording *recording, struct image *const *images)
{
	g_autofree uint64_t *counts = g_new0(uint64_t, recording->points.count);
	g_autofree suspect_list *suspects = g_new0(suspect_list, recording->measures.count);
	struct graph graph;

	/* Samples that cannot be read need no correction; whoever reads them next says why. */
	if (!recording_scan_totals(recording, count_samples, counts, NULL))
		return;
	graph_init(&graph, recording, images);
	find_suspects(&graph, counts, suspects);
	for (uint32_t measure = 0; measure < recording->measures.count; measure++) {
		if (suspects[measure].count)
			correct_measure(&graph, measure, &suspects[measure]);
		array_free(&suspects[measure]);
	}
	sort_blames(recording);
	graph_free(&graph);
}
