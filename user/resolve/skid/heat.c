#include "resolve/skid/heat.h"

/* The instructions on either side that show what a plain one gets, and the ways that are tried. */
enum { AROUND = 3, WINDOW = 2 * AROUND + 1, MOST_WAYS = 6, MOST_LAG = 8 };
/* The usual stall is worth so many samples of a plain instruction. */
#define FIRMNESS 1.0F
#define LEAST_FACTOR 0.1F

struct heat heat_of(struct graph *graph, const skidded_list *skidded_points)
{
	struct heat heat = { .graph = graph };

	for_each(skidded, skidded_points) {
		struct node_heat fresh = { .node = skidded->node };
		uint32_t row = table_intern_key(&heat.nodes, &fresh, sizeof(fresh.node));

		heat.nodes.items[row].samples += skidded->count;
	}
	return heat;
}

void heat_free(struct heat *heat)
{
	table_free(&heat->nodes);
}

/* The instructions that can run at one distance after another. */
struct front {
	unsigned count;
	uint32_t nodes[MOST_WAYS];
};

static struct front advance(struct graph *graph, const struct front *front)
{
	struct front next = { 0 };

	for (unsigned i = 0; i < front->count && next.count + 2 <= MOST_WAYS; i++) {
		uint32_t node = front->nodes[i], below = graph_neighbour(graph, node, 1);

		if (graph_flags(graph, below) & NODE_FALLEN_TO)
			next.nodes[next.count++] = below;
		next.nodes[next.count] = graph_target(graph, node);
		next.count += !!next.nodes[next.count];
	}
	return next;
}

/* The samples at each distance from an instruction, from `first` on. Returns how many it found. */
static unsigned survey(struct heat *heat, uint32_t node, int first, float samples[WINDOW])
{
	struct front front = { .count = 1, .nodes = { node } };
	uint32_t above = node;
	unsigned found = 0;

	for (int distance = -1; distance >= first && (above = graph_above(heat->graph, above));
	     distance--, found++)
		samples[distance - first] = heat_at(heat, above);
	for (int distance = 0; distance < first + WINDOW && front.count; distance++) {
		for (unsigned i = 0; distance >= first && i < front.count; i++)
			samples[distance - first] += heat_at(heat, front.nodes[i]);
		found += distance >= first;
		front = advance(heat->graph, &front);
		if (!front.count && distance < first + AROUND)
			return 0;
	}
	return found;
}

float heat_stall_factor(struct heat *heat, unsigned lag, uint32_t node, float usual)
{
	float samples[WINDOW] = { 0 }, sum = 0, most = 0, second = 0;
	unsigned found = lag < MOST_LAG ? survey(heat, node, 1 + (int)lag - AROUND, samples) : 0;

	if (found <= 3)
		return 1;
	for (unsigned i = 0; i < WINDOW; i++) {
		if (i == AROUND)
			continue;
		sum += samples[i];
		second = MAX(second, MIN(most, samples[i]));
		most = MAX(most, samples[i]);
	}

	/* The two hottest neighbours may follow stalls of their own. */
	float plain = (sum - most - second) / (found - 3);
	float stall = (samples[AROUND] + FIRMNESS * (1 + usual)) / (plain + FIRMNESS) - 1;

	return MAX(MIN(stall, LONG_STALL) / usual, LEAST_FACTOR);
}
