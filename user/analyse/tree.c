/*
 * A row stands for a set of stack nodes. Its children come from moving each of them one frame on
 * and sorting the result, so the work goes only into rows that are shown.
 */
#include "analyse/tree.h"

#include "base/sort.h"

struct member {
	uint64_t
		key; /* the function, whether it is inlined, and in the low half a row of `lines` */
	uint32_t node;
	uint32_t leaf; /* bottom-up, where it came from; or NO_LEAF */
};

static const uint32_t NO_LEAF = UINT32_MAX;
static const uint64_t INLINED_BIT = UINT64_C(1) << 32;

struct frame_line {
	uint64_t position; /* the file and line */
	uint64_t frame;
};

/* A row that is yet to be added, with its range of `members`. */
struct branch_to_grow {
	struct tree_row row;
	uint32_t first, end;
	uint32_t level_end; /* where the members of its siblings end */
	const char *name;
};

struct growth {
	const struct stacks *stacks;
	struct weighed_stacks weighed; /* top-down only */
	const struct tree_options *options;
	tree_rows *rows;
	ARRAY(struct frame_line) lines; /* sorted */
	uint32_t *line_of; /* each frame: the first of `lines` with its position */
	ARRAY(struct member) members;
	ARRAY(struct branch_to_grow) waiting;
};

static void number_lines(struct growth *growth)
{
	for_each(frame, &growth->stacks->frames)
		array_push(&growth->lines,
			   (struct frame_line){ (uint64_t)frame->file << 32 | frame->line,
						frame - growth->stacks->frames.items });
	array_sort_by_first(&growth->lines);
	growth->line_of = g_new(uint32_t, growth->lines.count);
	for (uint32_t n = 0, first = 0; n < growth->lines.count; n++) {
		if (growth->lines.items[n].position != growth->lines.items[first].position)
			first = n;
		growth->line_of[growth->lines.items[n].frame] = first;
	}
}

static struct member member_at(const struct growth *growth, uint32_t node, uint32_t line_node,
			       uint32_t leaf)
{
	const struct stack_frame *frame = stacks_frame(growth->stacks, node);
	uint32_t line = growth->line_of[growth->stacks->nodes.items[line_node].frame];

	return (struct member){ ((uint64_t)frame->function << 1 | frame->inlined) << 32 | line,
				node, leaf };
}

static void add_callees(struct growth *growth, uint32_t node)
{
	for (uint32_t next = weighed_first_callee(&growth->weighed, node); next;
	     next = weighed_next_sibling(&growth->weighed, next))
		array_push(&growth->members, member_at(growth, next, node, 0));
}

/* Each has at most one caller, so they move in place. Returns where they then end. */
static uint32_t move_to_callers(struct growth *growth, uint32_t first, uint32_t end)
{
	struct member *members = growth->members.items;

	for (uint32_t i = first; i < end; i++) {
		uint32_t caller = growth->stacks->nodes.items[members[i].node].caller;

		if (caller && members[i].leaf != NO_LEAF)
			members[first++] = member_at(growth, caller, caller, members[i].leaf);
	}
	return first;
}

/* For each node, the call of a chosen function that its samples belong to, or 0. */
static uint32_t *find_owners(const struct stacks *stacks, const struct tree_options *options)
{
	uint32_t *owners = g_new0(uint32_t, stacks->nodes.count);

	for (uint32_t node = 1; node < stacks->nodes.count; node++) {
		owners[node] = owners[stacks->nodes.items[node].caller];
		if ((options->bottom_up || !owners[node]) &&
		    options->roots[stacks_frame(stacks, node)->function])
			owners[node] = node;
	}
	return owners;
}

static void add_leaves(struct growth *growth, uint32_t column, const uint32_t *owners)
{
	const struct stacks *stacks = growth->stacks;
	g_autofree bool *added = owners ? g_new0(bool, stacks->nodes.count) : NULL;

	for_each(leaf, &stacks->leaves) {
		uint32_t node = owners ? owners[leaf->node] : leaf->node;

		if (!node || leaf->column != column || total_is_empty(leaf->total))
			continue;
		array_push(&growth->members,
			   member_at(growth, node, node, leaf - stacks->leaves.items));
		/* Chosen calls further out get no samples, but their lines count. */
		while (owners && (node = owners[stacks->nodes.items[node].caller]) &&
		       !added[node]) {
			added[node] = true;
			array_push(&growth->members, member_at(growth, node, node, NO_LEAF));
		}
	}
}

static void add_roots(struct growth *growth, uint32_t column)
{
	const struct stacks *stacks = growth->stacks;
	g_autofree uint32_t *owners =
		growth->options->roots ? find_owners(stacks, growth->options) : NULL;

	if (growth->options->bottom_up) {
		add_leaves(growth, column, owners);
	} else if (owners) {
		for (uint32_t node = 1; node < stacks->nodes.count; node++)
			if (owners[node] == node &&
			    !total_is_empty(weighed_total(&growth->weighed, node)))
				array_push(&growth->members, member_at(growth, node, 0, 0));
	} else {
		add_callees(growth, 0);
	}
	/* One function is one top row, whether it was inlined or not. */
	for_each(member, &growth->members)
		member->key &= ~INLINED_BIT;
}

/* Lightest first, since they are taken from the end. */
static int compare_branches(const void *left, const void *right)
{
	const struct branch_to_grow *a = left, *b = right;

	return COMPARE(a->row.total.weight, b->row.total.weight) ?:
		       strcmp(b->name, a->name)		 ?:
								   COMPARE(b->first, a->first);
}

static void add_to_row(const struct growth *growth, const struct member *member,
		       struct tree_row *row)
{
	if (!growth->options->bottom_up) {
		total_add(&row->total, weighed_total(&growth->weighed, member->node));
		total_add(&row->self, weighed_self(&growth->weighed, member->node));
	} else if (member->leaf != NO_LEAF) {
		const struct stack_leaf *leaf = &growth->stacks->leaves.items[member->leaf];

		total_add(&row->total, leaf->total);
		if (leaf->node == member->node)
			total_add(&row->self, leaf->total);
	}
}

/* Sums the sorted members from branch->first on that make one row. */
static void gather(const struct growth *growth, struct branch_to_grow *branch)
{
	const struct member *first = &growth->members.items[branch->first], *member = first;
	const struct member *end = growth->members.items + branch->level_end;
	struct tree_row *row = &branch->row;
	uint64_t heaviest = 0;

	row->function = first->key >> 33;
	row->inlined = first->key & INLINED_BIT;
	do {
		uint64_t key = member->key, before = row->total.weight;
		uint64_t position = growth->lines.items[(uint32_t)key].position;

		for (; member < end && member->key == key; member++)
			add_to_row(growth, member, row);
		if (!row->line_count++ || row->total.weight - before > heaviest) {
			heaviest = row->total.weight - before;
			row->file = position >> 32;
			row->line = (uint32_t)position;
		}
	} while (!growth->options->by_line && member < end &&
		 member->key >> 32 == first->key >> 32);
	branch->end = member - growth->members.items;
}

/* Makes a range of members into the children of a row. */
static void divide(struct growth *growth, uint32_t parent, uint32_t first, uint32_t end)
{
	const struct stacks *stacks = growth->stacks;
	const struct tree_options *options = growth->options;
	struct tree_row *above = &growth->rows->items[parent];
	uint32_t waited = growth->waiting.count, depth = parent ? above->depth + 1 : 0;

	if (first == end)
		return;
	sort_by_first(growth->members.items + first, end - first, sizeof(struct member));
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

static void grow(struct growth *growth, struct branch_to_grow branch)
{
	uint32_t row = growth->rows->count;

	array_push(growth->rows, branch.row);
	if (growth->options->bottom_up) {
		divide(growth, row, branch.first,
		       move_to_callers(growth, branch.first, branch.end));
		return;
	}
	growth->members.count = branch.level_end;
	for (uint32_t i = branch.first; i < branch.end; i++)
		add_callees(growth, growth->members.items[i].node);
	divide(growth, row, branch.level_end, growth->members.count);
}

void tree_build(tree_rows *rows, const struct stacks *stacks, uint32_t column,
		const struct tree_options *options)
{
	struct growth growth = { .stacks = stacks, .options = options, .rows = rows };

	if (!options->bottom_up)
		stacks_weigh(stacks, column, &growth.weighed);
	number_lines(&growth);
	array_push(rows, (struct tree_row){ .total = stacks->columns.items[column].total });
	add_roots(&growth, column);
	divide(&growth, 0, 0, growth.members.count);
	while (growth.waiting.count)
		grow(&growth, growth.waiting.items[--growth.waiting.count]);
	weighed_stacks_free(&growth.weighed);
	array_free(&growth.lines);
	g_free(growth.line_of);
	array_free(&growth.members);
	array_free(&growth.waiting);
}
