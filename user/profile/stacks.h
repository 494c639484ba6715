/*
 * The stacks of a profile as functions and source lines, inlined frames included.
 * Call trees, totals and callers (analyse/call_view.h) are all views of this. It
 * refers to no recording.
 */
#pragma once

#include "profile/identity.h"

/* A function at one of its lines. */
struct stack_frame {
	uint32_t function;
	uint32_t file, line;
	uint32_t inlined; /* into its caller */
};

/* A frame and its callers. Node 0 is the root of all. Equal stacks may have several nodes. */
struct stack_node {
	uint32_t caller; /* an earlier node */
	uint32_t frame;
};

/* Samples that fell in a node itself. */
struct stack_leaf {
	uint32_t node, column;
	struct total total;
};

/* Told of each hit, and of the row of `leaves` that it was added to. */
typedef void stack_visitor(void *context, const struct run *run, const struct hit *hit,
			   uint32_t leaf);

/* Returns any number. Hits with different ones get different leaves. */
typedef uint32_t stack_labeller(void *context, const struct run *run, const struct hit *hit);

struct stack_options {
	bool no_inlined; /* real functions only */
	/* A call of a function that is already on the stack goes on from that earlier frame. */
	bool fold_recursion;
	bool find_own; /* see stacks_is_own */
	bool by_recording; /* a column for each recording and event, rather than for each event */
	struct identities *across_builds; /* NULL if functions are matched as within a build */
	stack_visitor *visit; /* may be NULL */
	stack_labeller *label; /* may be NULL */
	void *context;
	bool timed; /* it needs each hit's time */
};

struct stacks {
	struct stack_options options;
	struct pool strings;
	TABLE(struct function_id) functions;
	TABLE(struct stack_frame) frames;
	ARRAY(struct stack_node) nodes;
	ARRAY(struct stack_leaf) leaves;
	ARRAY(uint32_t) labels; /* with `label`: for each of `leaves` */
	column_list columns;
	ARRAY(bool) own; /* with `find_own`: for each of `functions` */
	ARRAY(uint32_t) of_identity; /* with `across_builds`: the row of `functions` for each */
};

/* Fails if the samples are damaged; free the stacks even then. */
bool stacks_init(struct stacks *stacks, const struct profile *profile,
		 const struct stack_options *options, GError **error);
void stacks_free(struct stacks *stacks);
typedef struct stacks stacks_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(stacks_t, stacks_free)

/*
 * Leaves one node for each distinct stack. Given a number for each function, stacks are compared
 * by those alone.
 */
void stacks_merge(struct stacks *stacks, const uint32_t *function_names);

static inline const struct stack_frame *stacks_frame(const struct stacks *stacks, uint32_t node)
{
	return &stacks->frames.items[stacks->nodes.items[node].frame];
}

/* Whether a node's frame is the user's. False without `find_own`. */
static inline bool stacks_is_own(const struct stacks *stacks, uint32_t node)
{
	return stacks->own.count && stacks->own.items[stacks_frame(stacks, node)->function];
}

/* NULL for what is unknown. */
static inline const char *stacks_text(const struct stacks *stacks, uint32_t string)
{
	return string ? pool_text(&stacks->strings, string) : NULL;
}

static inline struct full_name stacks_full_name(const struct stacks *stacks, uint32_t function)
{
	const struct function_id *id = &stacks->functions.items[function];

	return (struct full_name){ stacks_text(stacks, id->name), stacks_text(stacks, id->module),
				   stacks_text(stacks, id->file), id->line };
}

/* Each function's name on one printable line; a nameless one goes by its module. */
GPtrArray *stacks_function_names(const struct stacks *stacks, bool shortened);

/* Consecutive nodes, each of which but the last has no samples of its own and calls only the next.
 */
struct stack_chain {
	struct total total;
	uint32_t first_callee; /* of its last node */
	uint32_t next_sibling; /* of its first node */
};

/* One column's weights on the nodes, and the way down from each. */
struct weighed_stacks {
	const struct stacks *stacks;
	uint32_t *chain_of; /* each node; 0 for one with no samples */
	ARRAY(struct stack_chain) chains;
};

void stacks_weigh(const struct stacks *stacks, uint32_t column, struct weighed_stacks *weighed);

static inline struct total weighed_total(const struct weighed_stacks *weighed, uint32_t node)
{
	return weighed->chains.items[weighed->chain_of[node]].total;
}

/* This and the next return 0 for none, and leave out nodes with no samples. */
static inline uint32_t weighed_first_callee(const struct weighed_stacks *weighed, uint32_t node)
{
	uint32_t chain = weighed->chain_of[node];

	return chain && chain == weighed->chain_of[node + 1]
		       ? node + 1
		       : weighed->chains.items[chain].first_callee;
}

static inline uint32_t weighed_next_sibling(const struct weighed_stacks *weighed, uint32_t node)
{
	uint32_t chain = weighed->chain_of[node];

	return chain == weighed->chain_of[node - 1] ? 0 : weighed->chains.items[chain].next_sibling;
}

/* What fell in a node itself. */
static inline struct total weighed_self(const struct weighed_stacks *weighed, uint32_t node)
{
	if (weighed->chain_of[node] == weighed->chain_of[node + 1])
		return (struct total){ 0 };

	const struct stack_chain *chain = &weighed->chains.items[weighed->chain_of[node]];
	struct total self = chain->total;

	for (uint32_t next = chain->first_callee; next; next = chain->next_sibling) {
		chain = &weighed->chains.items[weighed->chain_of[next]];
		self.count -= chain->total.count;
		self.weight -= chain->total.weight;
	}
	return self;
}

void weighed_stacks_free(struct weighed_stacks *weighed);
typedef struct weighed_stacks weighed_stacks_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(weighed_stacks_t, weighed_stacks_free)
