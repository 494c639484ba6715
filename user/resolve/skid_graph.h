/* The flow of control through sampled code, decoded a function at a time as it is needed. */
#pragma once

#include "binary/instruction.h"
#include "resolve/image.h"

enum {
	NODE_FIRST = 1 << 0, /* of its stretch */
	NODE_ENTRY = 1 << 1, /* calls arrive here */
	NODE_LANDING = 1 << 2, /* the function's indirect jumps may arrive here */
	NODE_DEAD = 1 << 3, /* padding that nothing reaches */
	NODE_BARE_STACK = 1 << 4, /* the return address is on top of the stack */
};

/* An instruction. Nodes are known by number, those of a stretch are consecutive, and 0 is none. */
struct node {
	uint64_t address;
	struct instruction instruction;
	uint32_t routine;
	uint32_t first_in, first_out; /* lists of edges */
	uint16_t flags;
	uint16_t table; /* of a landing or an indirect jump: its jump table, or 0 if unknown */
};

/* A jump or a call: a direct one, or an indirect one that a sample saw arrive. */
struct edge {
	uint32_t from, to;
	uint32_t next_in, next_out;
};

/* A function with its cold parts. */
struct routine {
	uint32_t module;
	uint32_t first_node, end_node;
	uint32_t first_exit, end_exit; /* in `exits` */
};

struct stretch {
	uint64_t address;
	uint32_t module, unused;
	uint64_t size;
	uint32_t first_node, end_node;
};

/* The direct branches to an address in a function that has not been decoded. */
struct waiting {
	uint64_t address;
	uint32_t module;
	uint32_t first_edge; /* chained by next_in */
};

/* Any function here may decode more code, and so move the arrays. */
struct graph {
	struct recording *recording;
	struct image *const *images;
	bool by_function; /* see struct resolve_options */
	struct decoder *decoders[2];
	ARRAY(struct node) nodes;
	ARRAY(struct edge) edges;
	ARRAY(struct routine) routines;
	ARRAY(uint32_t) exits; /* returns, indirect jumps and jumps to other functions */
	ARRAY(uint32_t) locations; /* of each node, where it has been looked up */
	TABLE(struct stretch) stretches;
	TABLE(struct waiting) waiting;
	uint32_t last_stretch;
};

void graph_init(struct graph *graph, struct recording *recording, struct image *const *images);
void graph_free(struct graph *graph);
/* Makes room for the code around this many sampled places. */
void graph_expect(struct graph *graph, uint32_t places);

static inline struct node *graph_node(const struct graph *graph, uint32_t node)
{
	return &graph->nodes.items[node];
}

static inline const struct instruction *graph_instruction(const struct graph *graph, uint32_t node)
{
	return &graph->nodes.items[node].instruction;
}

static inline struct routine graph_routine(const struct graph *graph, uint32_t node)
{
	return graph->routines.items[graph->nodes.items[node].routine];
}

/* The instruction that begins at a location. */
uint32_t graph_node_at(struct graph *graph, uint32_t location);
/* The call that returns to a location. */
uint32_t graph_call_before(struct graph *graph, uint32_t location);
/* Where a direct branch goes. */
uint32_t graph_target(struct graph *graph, uint32_t node);
/* Adds an edge, unless it is there. */
void graph_link(struct graph *graph, uint32_t from, uint32_t to);
/* The recording's row for a node, added if it is new; 0 if the image cannot say. */
uint32_t graph_location(struct graph *graph, uint32_t node, uint16_t flags);

/* The node at an address within a routine, or 0. Decodes nothing. */
uint32_t graph_find_within(const struct graph *graph, const struct routine *routine,
			   uint64_t address);

/* Marks the landings of a routine that was just decoded, from the jump tables that it uses. */
void graph_read_jump_tables(struct graph *graph, const struct routine *routine);

static inline int compare_numbers(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* The instruction above, if control can fall from it to this one. */
static inline uint32_t graph_above(const struct graph *graph, uint32_t node)
{
	const struct node *self = graph_node(graph, node);

	return !(self->flags & NODE_FIRST) && !(self[-1].flags & NODE_DEAD) &&
			       instruction_falls_through(&self[-1].instruction)
		       ? node - 1
		       : 0;
}

/* Whether the instruction above is the only way in. */
static inline bool graph_is_straight(const struct graph *graph, uint32_t node)
{
	const struct node *self = graph_node(graph, node);

	return !self->first_in && !(self->flags & NODE_LANDING) && graph_above(graph, node);
}
