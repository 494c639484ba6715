#include "analyse/callers.h"

enum relation { EVERY_FUNCTION, CALLERS, CALLEES };

struct tally {
	const struct weighed_stacks *weighed;
	enum relation relation;
	uint32_t function;
	TABLE(struct share) shares;
	ARRAY(uint32_t) open; /* for each share, how many nodes on the way down belong to it */
	ARRAY(uint32_t) way; /* the share of each node on the way down */
};

/* The row that a node's samples count towards, or 0. */
static uint32_t share_of(struct tally *tally, uint32_t node)
{
	const struct stacks *stacks = tally->weighed->stacks;
	const struct stack_frame *callee = stacks_frame(stacks, node);
	const struct stack_frame *caller = stacks_frame(stacks, stacks->nodes.items[node].caller);
	bool upwards = tally->relation == CALLERS;

	if (tally->relation == EVERY_FUNCTION)
		return callee->function;
	if ((upwards ? callee : caller)->function != tally->function || !caller->function)
		return 0;

	struct share share = { (upwards ? caller : callee)->function, caller->file, caller->line,
			       callee->inlined };

	return table_intern_key(&tally->shares, &share, offsetof(struct share, self));
}

static void enter(struct tally *tally, uint32_t node)
{
	uint32_t row = share_of(tally, node);
	struct share *share = &tally->shares.items[row];

	if (row >= tally->open.count)
		array_resize(&tally->open, row + 1);
	total_add(&share->self, tally->weighed->self[node]);
	if (!tally->open.items[row]++)
		total_add(&share->total, tally->weighed->total[node]);
	array_push(&tally->way, row);
}

static void visit_nodes(struct tally *tally)
{
	const struct weighed_stacks *weighed = tally->weighed;

	for (uint32_t node = weighed->first_callee[0], next; node; node = next) {
		enter(tally, node);
		for (next = weighed->first_callee[node]; node && !next;
		     node = weighed->stacks->nodes.items[node].caller) {
			tally->open.items[tally->way.items[--tally->way.count]]--;
			next = weighed->next_sibling[node];
		}
	}
}

static int compare_shares(const void *left, const void *right)
{
	const struct share *a = left, *b = right;

	return COMPARE(b->total.weight, a->total.weight) ?:
	       COMPARE(b->self.weight, a->self.weight) ?: COMPARE(a->function, b->function) ?: COMPARE(a->line, b->line);
}

static share_list sum_shares(const struct weighed_stacks *weighed, enum relation relation,
			     uint32_t function)
{
	struct tally tally = { weighed, relation, function };
	share_list list = { 0 };

	array_resize(&tally.shares,
		     relation == EVERY_FUNCTION ? weighed->stacks->functions.count : 1);
	for (uint32_t row = 0; row < tally.shares.count; row++)
		tally.shares.items[row].function = row;
	visit_nodes(&tally);
	for_each(share, &tally.shares)
		if (share->function && !total_is_empty(share->total))
			array_push(&list, *share);
	array_sort(&list, compare_shares);
	table_free(&tally.shares);
	array_free(&tally.open);
	array_free(&tally.way);
	return list;
}

share_list shares_of_functions(const struct weighed_stacks *weighed)
{
	return sum_shares(weighed, EVERY_FUNCTION, 0);
}

share_list shares_of_callers(const struct weighed_stacks *weighed, uint32_t function)
{
	return sum_shares(weighed, CALLERS, function);
}

share_list shares_of_callees(const struct weighed_stacks *weighed, uint32_t function)
{
	return sum_shares(weighed, CALLEES, function);
}
