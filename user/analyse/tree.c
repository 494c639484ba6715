/*
 * A row stands for a set of stack nodes. Its children come from moving each of them one frame on
 * and sorting the result, so the work goes only into rows that are shown.
 */
#include "analyse/tree.h"

struct member {
	uint64_t function; /* the function, and whether it is inlined */
	uint64_t position; /* the file and line */
	uint32_t node;
	struct total total, self;
};

/* A row that is yet to be added, with its range of `members`. */
struct branch_to_grow {
	struct tree_row row;
	uint32_t first, end;
	uint32_t level_end; /* where the members of its siblings end */
	const char *name;
};

struct growth {
	const struct weighed_stacks *weighed;
	const struct tree_options *options;
	tree_rows *rows;
	ARRAY(struct member) members;
	ARRAY(struct branch_to_grow) waiting;
};

static void add_member(struct growth *growth, uint32_t node, uint32_t line_node, struct total total,
		       struct total self)
{
	const struct stack_frame *frame = stacks_frame(growth->weighed->stacks, node);
	const struct stack_frame *at = stacks_frame(growth->weighed->stacks, line_node);

	array_push(&growth->members,
		   (struct member){ (uint64_t)frame->function << 1 | frame->inlined,
				    (uint64_t)at->file << 32 | at->line, node, total, self });
}

static void add_callees(struct growth *growth, uint32_t node)
{
	const struct weighed_stacks *weighed = growth->weighed;

	for (uint32_t next = weighed->first_callee[node]; next; next = weighed->next_sibling[next])
		add_member(growth, next, node, weighed->total[next], weighed_self(weighed, next));
}

static void add_next_frames(struct growth *growth, struct member member)
{
	uint32_t caller = growth->weighed->stacks->nodes.items[member.node].caller;

	if (!growth->options->bottom_up)
		add_callees(growth, member.node);
	else if (caller)
		add_member(growth, caller, caller, member.total, (struct total){ 0 });
}

static void add_chosen_roots(struct growth *growth)
{
	const struct weighed_stacks *weighed = growth->weighed;
	const struct stacks *stacks = weighed->stacks;
	bool bottom_up = growth->options->bottom_up;
	/* For each node, 1 + the member that its samples belong to. */
	g_autofree uint32_t *owners = g_new0(uint32_t, stacks->nodes.count);

	for (uint32_t node = 1; node < stacks->nodes.count; node++) {
		owners[node] = owners[stacks->nodes.items[node].caller];
		if (!total_is_empty(weighed->total[node]) && (bottom_up || !owners[node]) &&
		    growth->options->roots[stacks_frame(stacks, node)->function]) {
			add_member(growth, node, bottom_up ? node : 0, (struct total){ 0 },
				   weighed_self(weighed, node));
			owners[node] = growth->members.count;
		}
		if (owners[node] && growth->members.items)
			total_add(&growth->members.items[owners[node] - 1].total,
				  weighed_self(weighed, node));
	}
}

static void add_roots(struct growth *growth)
{
	const struct weighed_stacks *weighed = growth->weighed;

	if (growth->options->roots)
		add_chosen_roots(growth);
	else if (!growth->options->bottom_up)
		add_callees(growth, 0);
	else
		for (uint32_t node = 1; node < weighed->stacks->nodes.count; node++)
			if (!total_is_empty(weighed_self(weighed, node)))
				add_member(growth, node, node, weighed_self(weighed, node),
					   weighed_self(weighed, node));
	/* One function is one top row, whether it was inlined or not. */
	for_each(member, &growth->members)
		member->function &= ~UINT64_C(1);
}

static int compare_members(const void *left, const void *right)
{
	const struct member *a = left, *b = right;

	return COMPARE(a->function, b->function) ?: COMPARE(a->position, b->position);
}

/* Lightest first, since they are taken from the end. */
static int compare_branches(const void *left, const void *right)
{
	const struct branch_to_grow *a = left, *b = right;

	return COMPARE(a->row.total.weight, b->row.total.weight) ?:
		       strcmp(b->name, a->name)		 ?:
								   COMPARE(b->first, a->first);
}

/* Sums the sorted members from branch->first on that make one row. */
static void gather(const struct growth *growth, struct branch_to_grow *branch)
{
	const struct member *first = &growth->members.items[branch->first], *member = first;
	const struct member *end = growth->members.items + growth->members.count;
	struct tree_row *row = &branch->row;
	uint64_t heaviest = 0;

	row->function = first->function >> 1;
	row->inlined = first->function & 1;
	do {
		const struct member *line = member;
		uint64_t weight = 0;

		for (; member < end && !compare_members(member, line); member++) {
			weight += member->total.weight;
			total_add(&row->total, member->total);
			total_add(&row->self, member->self);
		}
		if (!row->line_count++ || weight > heaviest) {
			heaviest = weight;
			row->file = line->position >> 32;
			row->line = (uint32_t)line->position;
		}
	} while (!growth->options->by_line && member < end && member->function == first->function);
	branch->end = member - growth->members.items;
}

/* Makes the members from `first` on into the children of a row. */
static void divide(struct growth *growth, uint32_t parent, uint32_t first)
{
	const struct stacks *stacks = growth->weighed->stacks;
	const struct tree_options *options = growth->options;
	struct tree_row *above = &growth->rows->items[parent];
	uint32_t end = growth->members.count, waited = growth->waiting.count;
	uint32_t depth = parent ? above->depth + 1 : 0;

	if (first == end)
		return;
	qsort(growth->members.items + first, end - first, sizeof(struct member), compare_members);
	while (first < end) {
		struct branch_to_grow branch = { .row = { .parent = parent, .depth = depth },
						 .first = first,
						 .level_end = end };

		gather(growth, &branch);
		first = branch.end;
		branch.name = pool_text(&stacks->strings,
					stacks->functions.items[branch.row.function].name);
		if (branch.row.total.weight < options->least_weight ||
		    (options->most_depth && depth >= options->most_depth))
			total_add(&above->left_out, branch.row.total);
		else if (!total_is_empty(branch.row.total))
			array_push(&growth->waiting, branch);
	}
	if (growth->waiting.count > waited)
		qsort(growth->waiting.items + waited, growth->waiting.count - waited,
		      sizeof(struct branch_to_grow), compare_branches);
}

void tree_build(tree_rows *rows, const struct weighed_stacks *weighed,
		const struct tree_options *options)
{
	struct growth growth = { .weighed = weighed, .options = options, .rows = rows };

	array_push(rows, (struct tree_row){ .total = weighed->total[0] });
	add_roots(&growth);
	divide(&growth, 0, 0);
	while (growth.waiting.count) {
		struct branch_to_grow branch = growth.waiting.items[--growth.waiting.count];

		array_push(rows, branch.row);
		growth.members.count = branch.level_end;
		for (uint32_t i = branch.first; i < branch.end; i++)
			if (!total_is_empty(growth.members.items[i].total))
				add_next_frames(&growth, growth.members.items[i]);
		divide(&growth, rows->count - 1, branch.level_end);
	}
	array_free(&growth.members);
	array_free(&growth.waiting);
}
