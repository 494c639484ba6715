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
	NODE_JUMPED_TO = 1 << 2, /* by a direct branch in its own routine */
	NODE_ENTRY = 1 << 3, /* calls arrive here */
	NODE_IN_TABLE = 1 << 4, /* a jump table names it, or the routine takes its address */
	NODE_BARE_STACK = 1 << 5, /* the return address is on top of the stack */
	NODE_CALLS = 1 << 6,
	NODE_SAMPLED = 1 << 7,
};

/* Stretches begin on a multiple of NODE_BLOCK, at least LONGEST_INSTRUCTION after the last. */
enum { NODE_BLOCK = 32, LONGEST_INSTRUCTION = 15 };

/* No more branches than this are weighed as the ways to one instruction. */
enum { MOST_BRANCHES = 2048 };

typedef ARRAY(uint32_t) node_list;

struct stretch {
	uint64_t address;
	uint32_t module, unused;
	uint64_t size;
	const uint8_t *bytes; /* once swept; it has no nodes if they cannot be read */
	uint32_t first_node; /* 0 if it is too large */
	uint32_t routine;
	bool is_entry;
};

/* A function with its cold parts. */
struct routine {
	uint32_t module;
	uint32_t first_stretch, end_stretch;
	uint32_t first_jump, end_jump, first_exit, end_exit; /* in its region */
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

/* What is known of one module. Each is swept by one thread. */
struct region {
	ARRAY(uint32_t) unswept; /* routines */
	ARRAY(uint64_t) jumps; /* the target above the branch, in order within each routine */
	ARRAY(struct exit) exits;
	TABLE(struct landing) landings;
	struct multimap arrivals; /* by address: the branches to it from other routines */
};

/* Any function here that takes it writable may decode more code, and so move the arrays. */
struct graph {
	struct recording *recording;
	struct image *const *images;
	bool by_function; /* see struct resolve_options */
	struct sweeper *sweeper; /* this thread's */
	struct decoder *decoders[2]; /* by is_32_bit; the sweeper owns them */
	ARRAY(uint8_t) flags;
	ARRAY(uint32_t) stretch_of_block;
	TABLE(struct stretch) stretches;
	ARRAY(struct routine) routines;
	struct region *regions; /* one for each module */
	uint32_t region_count;
	struct multimap departures; /* by node: where samples saw an indirect branch arrive */
	TABLE(uint64_t) links; /* the same, as pairs */
	node_list sources; /* see graph_sources */
	uint32_t last_stretch;
};

void graph_init(struct graph *graph, struct recording *recording, struct image *const *images);
void graph_free(struct graph *graph);

/*
 * The node that a location will be, if it turns out to begin an instruction. Many may be asked for
 * before graph_decode_expected, which must come before anything else.
 */
uint32_t graph_expect(struct graph *graph, uint32_t location);
void graph_decode_expected(struct graph *graph);

/* The instruction that begins at a location. */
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

/* Up to MOST_BRANCHES of the branches known to lead to a node. The list lasts until the next call.
 */
const node_list *graph_sources(struct graph *graph, uint32_t node);
/* Whether its routine's indirect jumps may arrive at a node; and if so by which table, or 0. */
bool graph_is_landing(struct graph *graph, uint32_t node, uint32_t *table);

/* The node at an address within a routine, or 0. */
uint32_t graph_find_within(const struct graph *graph, const struct routine *routine,
			   uint64_t address);

static inline unsigned graph_flags(const struct graph *graph, uint32_t node)
{
	return graph->flags.items[node];
}

static inline const struct stretch *graph_stretch(const struct graph *graph, uint32_t node)
{
	return &graph->stretches.items[graph->stretch_of_block.items[node / NODE_BLOCK]];
}

static inline struct routine graph_routine(const struct graph *graph, uint32_t node)
{
	return graph->routines.items[graph_stretch(graph, node)->routine];
}

static inline bool graph_share_routine(const struct graph *graph, uint32_t a, uint32_t b)
{
	return graph_stretch(graph, a)->routine == graph_stretch(graph, b)->routine;
}

static inline struct exit graph_exit(const struct graph *graph, const struct routine *routine,
				     uint32_t exit)
{
	return graph->regions[routine->module].exits.items[exit];
}

static inline uint64_t graph_address(const struct graph *graph, uint32_t node)
{
	const struct stretch *stretch = graph_stretch(graph, node);

	return stretch->address + (node - stretch->first_node);
}

static inline struct instruction graph_decode(const struct graph *graph,
					      struct decoder *const decoders[2], uint32_t node)
{
	const struct stretch *stretch = graph_stretch(graph, node);
	uint32_t at = node - stretch->first_node;
	struct instruction instruction;

	decoder_read(decoders[graph->images[stretch->module]->is_32_bit], stretch->bytes + at,
		     stretch->size - at, stretch->address + at, &instruction);
	return instruction;
}

static inline struct instruction graph_instruction(const struct graph *graph, uint32_t node)
{
	return graph_decode(graph, graph->decoders, node);
}

/* The instruction just before or just after in the same stretch, as `step` is -1 or 1; or 0. */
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
