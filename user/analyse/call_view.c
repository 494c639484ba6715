#include "analyse/call_view.h"

#include <math.h>

#include "base/name.h"

struct share {
	uint32_t parent; /* the share one level nearer to the chosen function, or 0 */
	uint32_t function;
	uint32_t file, line; /* of the call */
	uint16_t inlined; /* the call was */
	uint16_t indirect; /* see struct tree_row */
	uint32_t depth; /* the key ends with this */
	struct total self, total;
	uint32_t number;
	uint32_t open; /* how many nodes on the way down belong to it */
};

typedef ARRAY(struct share) share_list;

struct share_walk {
	const struct weighed_stacks *weighed;
	const struct call_view *view;
	uint32_t function;
	TABLE(struct share) shares;
	ARRAY(uint32_t) way; /* the shares of the nodes on the way down */
	ARRAY(struct way_step) steps;
};

/* A node on the way down. */
struct way_step {
	uint32_t first; /* its shares begin here in `way` */
	uint32_t own_call; /* the nearest node, up to itself, whose caller is the user's; or 0 */
};

static void count_in(struct share_walk *walk, uint32_t row, uint32_t node)
{
	struct share *share = &walk->shares.items[row];

	total_add(&share->self, weighed_self(walk->weighed, node));
	if (!share->open++)
		total_add(&share->total, weighed_total(walk->weighed, node));
	array_push(&walk->way, row);
}

/* Counts `node` in the share under `parent` for the call that leads to the node `called`. */
static uint32_t count_call(struct share_walk *walk, uint32_t parent, uint32_t called, bool indirect,
			   uint32_t node)
{
	const struct stacks *stacks = walk->weighed->stacks;
	const struct stack_frame *callee = stacks_frame(stacks, called);
	const struct stack_frame *caller = stacks_frame(stacks, stacks->nodes.items[called].caller);
	struct share share = {
		.parent = parent,
		.function = (walk->view->kind == VIEW_CALLERS ? caller : callee)->function,
		.file = caller->file,
		.line = caller->line,
		.inlined = callee->inlined && !indirect,
		.indirect = indirect,
		.depth = walk->shares.items[parent].depth + 1,
		.number = walk->shares.count
	};
	uint32_t row = table_intern_key(&walk->shares, &share, offsetof(struct share, self));

	count_in(walk, row, node);
	return row;
}

static void count_callers(struct share_walk *walk, uint32_t node, uint32_t own_call)
{
	const struct stack_node *nodes = walk->weighed->stacks->nodes.items;
	uint32_t row = 0, called = node;

	for (uint32_t left = walk->view->most_depth ?: 1; left && nodes[called].caller; left--) {
		row = count_call(walk, row, called, false, node);
		called = nodes[called].caller;
	}
	if (!walk->view->most_depth && own_call && own_call != node)
		count_call(walk, row, own_call, own_call != called, node);
}

static void count_callees(struct share_walk *walk, uint32_t node, uint32_t callers_first)
{
	const struct stacks *stacks = walk->weighed->stacks;

	for (uint32_t at = callers_first, end = walk->way.count; at < end; at++)
		if (walk->shares.items[walk->way.items[at]].depth < walk->view->most_depth)
			count_call(walk, walk->way.items[at], node, false, node);
	if (stacks_frame(stacks, stacks->nodes.items[node].caller)->function == walk->function)
		count_call(walk, 0, node, false, node);
}

static void enter(struct share_walk *walk, uint32_t node)
{
	const struct stacks *stacks = walk->weighed->stacks;
	uint32_t function = stacks_frame(stacks, node)->function;
	struct way_step above = *array_last(&walk->steps);
	bool caller_is_own = stacks_is_own(stacks, stacks->nodes.items[node].caller);
	struct way_step step = { walk->way.count, caller_is_own ? node : above.own_call };

	array_push(&walk->steps, step);
	if (!walk->function)
		count_in(walk, function, node);
	else if (walk->view->kind == VIEW_CALLEES)
		count_callees(walk, node, above.first);
	else if (function == walk->function)
		count_callers(walk, node, step.own_call);
}

static void leave(struct share_walk *walk)
{
	for (uint32_t first = walk->steps.items[--walk->steps.count].first;
	     walk->way.count > first;)
		walk->shares.items[walk->way.items[--walk->way.count]].open--;
}

static void visit_nodes(struct share_walk *walk)
{
	const struct weighed_stacks *weighed = walk->weighed;

	array_resize(&walk->steps, 1);
	for (uint32_t node = weighed_first_callee(weighed, 0), next; node; node = next) {
		uint32_t sibling = weighed_next_sibling(weighed, node);

		/* Siblings lie far apart. */
		__builtin_prefetch(&weighed->stacks->nodes.items[sibling]);
		__builtin_prefetch(&weighed->chain_of[sibling]);
		enter(walk, node);
		for (next = weighed_first_callee(weighed, node); node && !next;
		     node = weighed->stacks->nodes.items[node].caller) {
			leave(walk);
			next = weighed_next_sibling(weighed, node);
		}
	}
}

static int compare_shares(const void *left, const void *right)
{
	const struct share *a = left, *b = right;

	return COMPARE(a->parent, b->parent) ?: COMPARE(b->total.weight, a->total.weight) ?:
	       COMPARE(b->self.weight, a->self.weight) ?: COMPARE(a->function, b->function) ?: COMPARE(a->line, b->line);
}

/*
 * One function's callers or callees or, for 0, every function; by parent, heaviest first. A sample
 * counts once in a row however often recursion brings it there, so none exceeds the whole.
 */
static share_list sum_shares(const struct weighed_stacks *weighed, const struct call_view *view,
			     uint32_t function)
{
	struct share_walk walk = { .weighed = weighed, .view = view, .function = function };
	share_list list = { 0 };

	array_resize(&walk.shares, function ? 1 : weighed->stacks->functions.count);
	for (uint32_t row = 0; row < walk.shares.count; row++)
		walk.shares.items[row].function = row;
	visit_nodes(&walk);
	for_each(share, &walk.shares)
		if (share->function && !total_is_empty(share->total))
			array_push(&list, *share);
	array_sort(&list, compare_shares);
	table_free(&walk.shares);
	array_free(&walk.steps);
	array_free(&walk.way);
	return list;
}

/* A flag for each function, by the closest way in which any name matches. NULL if none does. */
static bool *choose_functions(const struct stacks *stacks, const char *wanted)
{
	g_autofree uint8_t *fits = g_new0(uint8_t, stacks->functions.count);
	enum name_fit best = NAME_DIFFERS;

	for (uint32_t row = 1; row < stacks->functions.count; row++) {
		struct full_name function = stacks_full_name(stacks, row);
		g_autofree char *stand_in =
			!function.name && function.line
				? name_stand_in(function.module ?: "", function.line)
				: NULL;

		function.name = stand_in ?: function.name ?: "";
		fits[row] = function_fit(wanted, &function);
		best = MAX(best, fits[row]);
	}
	if (best == NAME_DIFFERS)
		return NULL;

	bool *chosen = g_new(bool, stacks->functions.count);

	for (uint32_t row = 0; row < stacks->functions.count; row++)
		chosen[row] = name_fits_best(fits[row], best);
	return chosen;
}

static struct tree_row row_of(const struct share *share, uint32_t parent)
{
	return (struct tree_row){ .parent = parent,
				  .depth = share->depth,
				  .function = share->function,
				  .inlined = share->inlined,
				  .indirect = share->indirect,
				  .file = share->file,
				  .line = share->line,
				  .line_count = !!parent,
				  .total = share->total,
				  .self = share->self };
}

/* Lists the shares under share `number` below the section's last row, and theirs below each. */
static void list_under(const struct call_view *view, const share_list *shares, uint32_t number,
		       struct call_section *section)
{
	uint32_t parent = section->rows.count - 1, low = 0, high = shares->count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (shares->items[middle].parent < number)
			low = middle + 1;
		else
			high = middle;
	}
	for (uint32_t i = low; i < shares->count && shares->items[i].parent == number; i++) {
		if (view->most_rows && i - low >= view->most_rows) {
			section->rows_left_out++;
			continue;
		}
		array_push(&section->rows, row_of(&shares->items[i], parent));
		list_under(view, shares, shares->items[i].number, section);
	}
}

static void list_neighbours(const struct call_view *view, const struct weighed_stacks *weighed,
			    struct call_section *section)
{
	share_list shares = sum_shares(weighed, view, array_last(&section->rows)->function);

	list_under(view, &shares, 0, section);
	array_free(&shares);
}

static void list_functions(const struct call_view *view, const struct stacks *stacks,
			   uint32_t column, const bool *chosen, struct call_section *section)
{
	g_auto(weighed_stacks_t) weighed;

	stacks_weigh(stacks, column, &weighed);

	share_list shares = sum_shares(&weighed, view, 0);
	uint32_t shown = 0;

	array_push(&section->rows, (struct tree_row){ .total = section->column->total });
	for_each(share, &shares) {
		if (chosen && !chosen[share->function])
			continue;
		if (view->most_rows && shown++ >= view->most_rows) {
			section->rows_left_out++;
			continue;
		}
		array_push(&section->rows, row_of(share, 0));
		if (view->kind != VIEW_TOTALS)
			list_neighbours(view, &weighed, section);
	}
	array_free(&shares);
}

/* Keeps the first `most` rows under each parent, in a tree of two levels. */
static void keep_first_rows(struct call_section *section, uint32_t most)
{
	struct tree_row *rows = section->rows.items;
	uint32_t kept = 1, functions = 0, callers = 0, parent = 0;

	for (uint32_t i = 1; i < section->rows.count; i++) {
		callers = rows[i].depth ? callers + 1 : 0;
		functions += !rows[i].depth;
		if (most && (functions > most || callers > most)) {
			section->rows_left_out++;
			continue;
		}
		parent = rows[i].depth ? parent : kept;
		rows[kept] = rows[i];
		rows[kept++].parent = rows[i].depth ? parent : 0;
	}
	section->rows.count = kept;
}

static void fill_section(const struct call_view *view, const struct stacks *stacks, uint32_t column,
			 const bool *chosen, struct call_section *section)
{
	struct tree_options options = {
		.bottom_up = view->kind != VIEW_TOP_DOWN,
		.by_line = view->by_line,
		.roots = chosen,
		.least_weight = ceil(section->column->total.weight * view->least_percent / 100),
		.most_depth = view->most_depth,
	};

	if (view->kind == VIEW_CALL_COUNTS) {
		options = (struct tree_options){ .bottom_up = true,
						 .by_line = true,
						 .most_depth = 2 };
		tree_build(&section->rows, stacks, column, &options);
		keep_first_rows(section, view->most_rows);
	} else if (view->kind == VIEW_TOP_DOWN || view->kind == VIEW_BOTTOM_UP) {
		tree_build(&section->rows, stacks, column, &options);
		if (view->most_rows && section->rows.count - 1 > view->most_rows) {
			section->rows_left_out = section->rows.count - 1 - view->most_rows;
			section->rows.count -= section->rows_left_out;
		}
	} else {
		list_functions(view, stacks, column, chosen, section);
	}
}

bool call_view_build(const struct call_view *view, const struct stacks *stacks,
		     call_sections *sections, GError **error)
{
	g_autofree bool *chosen = view->function ? choose_functions(stacks, view->function) : NULL;

	if (view->function && !chosen)
		return fail(
			error,
			"no stack holds a function called %s. sepctl report --total lists them; * and ? match any text",
			view->function);
	for (uint32_t n = 0; n < stacks->columns.count; n++) {
		struct call_section section = { .column = &stacks->columns.items[n] };

		fill_section(view, stacks, n, chosen, &section);
		array_push(sections, section);
	}
	return true;
}

void call_sections_free(call_sections *sections)
{
	for_each(section, sections)
		array_free(&section->rows);
	array_free(sections);
}
