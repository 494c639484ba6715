#include "resolve/skid/causes.h"

#include <math.h>

enum { FINEST_SPLIT = 1024 };

float likely_cost(const struct instruction *instruction)
{
	static const float costs[EFFORT_COUNT] = {
		[EFFORT_TRIVIAL] = 1,	  [EFFORT_BRANCH] = 1, [EFFORT_ARITHMETIC] = 6,
		[EFFORT_NEAR_MEMORY] = 4, [EFFORT_STORE] = 15, [EFFORT_LOAD] = 40,
		[EFFORT_DIVIDE] = 100,	  [EFFORT_ROOT] = 100, [EFFORT_SERIAL] = 150,
	};

	return instruction->traits & TRAIT_PADDING ? 0.25F : costs[instruction->effort];
}

/*
 * A point with three samples needs no more than three blames. So the whole is cut into at most as
 * many parts as there are samples, and the parts are dealt out at even steps along the weights,
 * from a start that differs between points, which favours no cause on average.
 */
void causes_commit(struct graph *graph, const struct skidded_point *skidded, cause_list *causes)
{
	uint32_t parts = CLAMP(skidded->count, 1, FINEST_SPLIT), dealt = 0;
	double start = skidded_offset(skidded);
	double total = 0, sum = 0;

	for_each(cause, causes)
		total += cause->weight;
	for (uint32_t i = 0; i < causes->count && total > 0 && isfinite(total); i++) {
		struct cause cause = causes->items[i];

		sum += cause.weight;

		uint32_t reached = MIN(parts, (uint32_t)(sum / total * parts + start));

		if (reached == dealt)
			continue;
		/* With too few samples to split, nothing else would show that this is one guess. */
		if (reached - dealt == parts && cause.weight < 0.9 * total)
			cause.flags |= BLAME_DOUBTFUL;
		array_push(&graph->recording->names.blames,
			   (struct blame){ .point = skidded->point,
					   .location = cause.node,
					   .enters_call = cause.returns_to,
					   .share = reached * BLAME_WHOLE / parts -
						    dealt * BLAME_WHOLE / parts,
					   .flags = cause.flags });
		dealt = reached;
	}
	causes->count = 0;
}

/* Added if it is new; 0 if the image cannot say, or the process had replaced that code. */
static uint32_t row_of(struct graph *graph, uint32_t node, uint16_t flags)
{
	struct location location;

	return graph_locate(graph, node, flags, &location) &&
			       !recording_is_replaced(graph->recording, &location)
		       ? table_intern(&graph->recording->locations, location)
		       : 0;
}

void causes_settle(struct graph *graph)
{
	struct recording *recording = graph->recording;
	struct blame *end = recording->names.blames.items + recording->names.blames.count;

	for (struct blame *blame = recording->names.blames.items + 1; blame < end; blame++) {
		blame->location = row_of(graph, blame->location, 0);
		if (!blame->location) {
			blame->location = recording->points.items[blame->point].location;
			blame->flags = BLAME_DOUBTFUL;
			blame->enters_call = 0;
		} else if (blame->enters_call) {
			blame->enters_call = row_of(graph, blame->enters_call, LOCATION_RETURN);
		}
	}
}
