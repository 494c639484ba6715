/*
 * The flow of control through sampled code. A compiler's run has millions of instructions in its
 * sampled functions and needs few of them, so the graph keeps only a byte of flags for each byte of
 * code, and the branches. An instruction is decoded again whenever it is asked for.
 *
 * A node is an instruction, known by the position of its flags; 0 is none.
 */
#pragma once

#include "base/multimap.h"
#include "resolve/image.h"
#include "x86/instruction.h"

enum {
	NODE_EXISTS = 1 << 0, /* an instruction begins at this byte */
	NODE_FALLEN_TO = 1 << 1, /* from the one above, which is not padding that nothing reaches */
	NODE_JUMPED_TO = 1 << 2, /* by a direct branch in its own function */
	NODE_ENTRY = 1 << 3, /* calls arrive here */
	NODE_IN_TABLE = 1 << 4, /* a jump table names it, or the function takes its address */
	NODE_BARE_STACK = 1 << 5, /* the return address is on top of the stack */
	NODE_CALLS = 1 << 6,
	NODE_SAMPLED = 1 << 7,
};

/* Bodies begin on a multiple of NODE_BLOCK, at least LONGEST_INSTRUCTION after the last. */
enum { NODE_BLOCK = 32, LONGEST_INSTRUCTION = 15 };

/* No more branches than this are weighed as the ways to one instruction. */
enum { MOST_BRANCHES = 2048 };

typedef ARRAY(uint32_t) node_list;

/* One range of a function's code. Its address and module are the key. */
struct graph_body {
	uint64_t address;
	uint32_t module, unused;
	uint64_t size;
	const uint8_t *bytes; /* once swept; it has no nodes if they cannot be read */
	uint32_t first_node; /* 0 if it is too large */
	uint32_t function;
	bool is_entry;
};

/* A function with its cold parts. */
struct graph_function {
	uint32_t module;
	uint32_t first_body, end_body;
	uint32_t first_jump, end_jump, first_exit, end_exit; /* in the graph's lists */
};

/* A return, an indirect jump, or a jump to another function. */
struct exit {
	uint32_t node;
	uint16_t table; /* an indirect jump's, or 0 if unknown */
	uint8_t flow;
	bool is_indirect_jump;
};

struct landing {
	uint32_t node;
	uint32_t table; /* 0 if several name it */
};

/* Any function here that takes it writable may decode more code, and so move the arrays. */
struct graph {
	struct recording *recording;
	struct image *const *images;
	struct decoder *decoders[2]; /* by is_32_bit */
	ARRAY(uint8_t) flags;
	ARRAY(uint32_t) body_of_block;
	TABLE(struct graph_body) bodies;
	ARRAY(struct graph_function) functions;
	ARRAY(uint64_t) jumps; /* the target above the branch, in order within each function */
	ARRAY(struct exit) exits;
	TABLE(struct landing) landings;
	struct multimap *arrivals; /* for each module, by address: branches from other functions */
	struct multimap departures; /* by node: where samples saw an indirect branch arrive */
	TABLE(uint64_t) links; /* the same, as pairs */
	node_list sources; /* see graph_sources */
	landmark_list
		landmarks; /* of the function last swept, with a node in place of each offset */
	uint32_t last_body; /* without it, a report on javac's perf.data takes 18% longer */
};

void graph_init(struct graph *graph, struct recording *recording, struct image *const *images);
void graph_free(struct graph *graph);
/* Decodes a function that has just been added. Only graph.c calls this. */
void graph_sweep(struct graph *graph, struct graph_function *function);

/* The instruction that begins at a location. */
uint32_t graph_node_of(struct graph *graph, const struct location *location);
uint32_t graph_node_at(struct graph *graph, uint32_t location);
/* The call that returns to a location. */
uint32_t graph_call_before(struct graph *graph, uint32_t location);
/* Where a direct branch goes. */
uint32_t graph_target(struct graph *graph, uint32_t node);
/* Notes that an indirect branch can arrive at the start of a function. */
void graph_link(struct graph *graph, uint32_t from, uint32_t entry);
/* False if the image cannot say. */
bool graph_locate(const struct graph *graph, uint32_t node, uint16_t flags,
		  struct location *location);

/* Up to `most` of the branches known to lead to a node, valid until the next call. */
const node_list *graph_sources(struct graph *graph, uint32_t node, uint32_t most);
/* Whether its function's indirect jumps may arrive at a node; and if so by which table, or 0. */
bool graph_is_landing(struct graph *graph, uint32_t node, uint32_t *table);

static inline unsigned graph_flags(const struct graph *graph, uint32_t node)
{
	return graph->flags.items[node];
}

static inline const struct graph_body *graph_body_of(const struct graph *graph, uint32_t node)
{
	return &graph->bodies.items[graph->body_of_block.items[node / NODE_BLOCK]];
}

static inline struct graph_function graph_function_of(const struct graph *graph, uint32_t node)
{
	return graph->functions.items[graph_body_of(graph, node)->function];
}

static inline bool graph_same_function(const struct graph *graph, uint32_t a, uint32_t b)
{
	return graph_body_of(graph, a)->function == graph_body_of(graph, b)->function;
}

/* Where the flags of an address are, or 0 if the body does not hold it. */
static inline uint32_t graph_position_in(const struct graph_body *body, uint64_t address)
{
	return body->first_node && address - body->address < body->size
		       ? body->first_node + (address - body->address)
		       : 0;
}

/* The position if an instruction begins there, or 0. */
static inline uint32_t graph_existing(const struct graph *graph, uint32_t position)
{
	return graph_flags(graph, position) & NODE_EXISTS ? position : 0;
}

static inline uint64_t graph_address(const struct graph *graph, uint32_t node)
{
	const struct graph_body *body = graph_body_of(graph, node);

	return body->address + (node - body->first_node);
}

static inline struct instruction graph_instruction(const struct graph *graph, uint32_t node)
{
	const struct graph_body *body = graph_body_of(graph, node);
	uint32_t at = node - body->first_node;
	struct instruction instruction;

	decoder_read(graph->decoders[graph->images[body->module]->is_32_bit], body->bytes + at,
		     body->size - at, body->address + at, &instruction);
	return instruction;
}

/* The instruction just before or just after in the same body, as `step` is -1 or 1; or 0. */
static inline uint32_t graph_neighbour(const struct graph *graph, uint32_t node, int step)
{
	for (int distance = 1; distance <= LONGEST_INSTRUCTION; distance++)
		if (graph_flags(graph, node + distance * step) & NODE_EXISTS)
			return node + distance * step;
	return 0;
}

/* The instruction above, if control can fall from it to this one. */
static inline uint32_t graph_above(const struct graph *graph, uint32_t node)
{
	return graph_flags(graph, node) & NODE_FALLEN_TO ? graph_neighbour(graph, node, -1) : 0;
}

/* The call that returns to this instruction, or 0. */
static inline uint32_t graph_call_above(const struct graph *graph, uint32_t node)
{
	uint32_t above =
		graph_flags(graph, node) & NODE_FALLEN_TO ? 0 : graph_neighbour(graph, node, -1);

	return graph_flags(graph, above) & NODE_CALLS ? above : 0;
}

/* Whether the instruction above is the only way in. */
static inline bool graph_is_straight(const struct graph *graph, uint32_t node)
{
	return (graph_flags(graph, node) & (NODE_FALLEN_TO | NODE_JUMPED_TO | NODE_IN_TABLE)) ==
	       NODE_FALLEN_TO;
}

/* That instruction if so, or 0. */
static inline uint32_t graph_straight_above(const struct graph *graph, uint32_t node)
{
	return graph_is_straight(graph, node) ? graph_above(graph, node) : 0;
}
