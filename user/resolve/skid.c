#include "resolve/skid.h"

#include "events/event.h"
#include "resolve/skid_causes.h"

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

static int by_point(const void *a, const void *b)
{
	const struct blame *first = a, *second = b;

	return COMPARE(first->point, second->point) ?: COMPARE(first->location, second->location);
}

void skid_correct(struct recording *recording, struct image *const *images)
{
	g_autofree uint64_t *counts = g_new0(uint64_t, recording->points.count);
	g_autofree suspect_list *suspects = g_new0(suspect_list, recording->measures.count);
	unsigned corrected_measures = 0;
	struct graph graph;

	/* Samples that cannot be read need no correction; whoever reads them next says why. */
	if (!recording_scan_totals(recording, count_samples, counts, NULL))
		return;
	graph_init(&graph, recording, images);
	find_suspects(&graph, counts, suspects);
	for (uint32_t row = 0; row < recording->measures.count; row++) {
		if (!suspects[row].count)
			continue;
		skid_step_back(&graph, &suspects[row],
			       recording->measures.items[row].cause == CAUSE_TIME);
		array_free(&suspects[row]);
		corrected_measures++;
	}
	if (corrected_measures > 1)
		array_sort(&recording->names.blames, by_point);
	graph_free(&graph);
}
