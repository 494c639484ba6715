#include "profile/stacks.h"

#include "resolve/image.h"

struct leaf_key {
	uint32_t stack, location, column;
	uint32_t leaf;
};

/* What one recording's rows have become. In the arrays, 0 means "not yet". */
struct translation {
	struct stacks *stacks;
	const struct recording *recording;
	uint32_t *strings, *routines, *frames, *module_frames, *columns_plus_one;
	ARRAY(uint32_t) nodes; /* of the rows of `calls` */
	ARRAY(uint32_t) waiting;
	TABLE(struct leaf_key) leaves;
	struct leaf_key *last_leaves; /* for each point; the column is one more than it is */
};

void stacks_init(struct stacks *stacks, const struct stack_options *options)
{
	*stacks = (struct stacks){ *options };
	pool_init(&stacks->strings);
	array_resize(&stacks->routines, 1);
	array_resize(&stacks->frames, 1);
	array_resize(&stacks->nodes, 1);
}

void stacks_free(struct stacks *stacks)
{
	pool_free(&stacks->strings);
	table_free(&stacks->routines);
	table_free(&stacks->frames);
	array_free(&stacks->nodes);
	array_free(&stacks->leaves);
	array_free(&stacks->columns);
}

static uint32_t string_of(struct translation *in, uint32_t string)
{
	if (string && !in->strings[string])
		in->strings[string] =
			pool_intern(&in->stacks->strings, recording_text(in->recording, string));
	return in->strings[string];
}

static uint32_t routine_of(struct translation *in, uint32_t row)
{
	const struct function *function = &in->recording->names.functions.items[row];

	if (!in->routines[row]) {
		struct routine routine = {
			string_of(in, function->name),
			string_of(in, in->recording->modules.items[function->module].path),
			string_of(in, function->file), function->line
		};

		in->routines[row] = table_intern(&in->stacks->routines, routine);
	}
	return in->routines[row];
}

static uint32_t frame_of_scope(struct translation *in, uint32_t row)
{
	const struct scope *scope = &in->recording->names.scopes.items[row];

	if (!in->frames[row]) {
		struct stack_frame frame = { routine_of(in, scope->function),
					     string_of(in, scope->file), scope->line,
					     !!scope->inlined_at };

		in->frames[row] = table_intern(&in->stacks->frames, frame);
	}
	return in->frames[row];
}

/* The one frame for all of a module's code that has no name. */
static uint32_t frame_of_module(struct translation *in, uint32_t row)
{
	const struct module *module = &in->recording->modules.items[row];

	if (!in->module_frames[row]) {
		uint32_t path = string_of(in, module->path)
					?: pool_intern(&in->stacks->strings, "[unknown]");
		struct routine routine = { .module = path };

		if (module->kind == MODULE_CUT)
			routine = (struct routine){ .name = path, .is_marker = true };

		struct stack_frame frame = { table_intern(&in->stacks->routines, routine) };

		in->module_frames[row] = table_intern(&in->stacks->frames, frame);
	}
	return in->module_frames[row];
}

/* The frame of the same function further out, or 0. Code without bounds may be anything. */
static uint32_t earlier_call(const struct stacks *stacks, uint32_t node, uint32_t routine)
{
	const struct routine *wanted = &stacks->routines.items[routine];

	if ((!wanted->name && !wanted->line) || wanted->is_marker)
		return 0;
	while (node && stacks_frame(stacks, node)->routine != routine)
		node = stacks->nodes.items[node].caller;
	return node;
}

static uint32_t add_node(struct stacks *stacks, uint32_t caller, uint32_t frame)
{
	uint32_t earlier =
		stacks->options.fold_recursion
			? earlier_call(stacks, caller, stacks->frames.items[frame].routine)
			: 0;

	if (earlier) {
		struct stack_frame folded = stacks->frames.items[frame];

		folded.inlined = stacks_frame(stacks, earlier)->inlined;
		frame = table_intern(&stacks->frames, folded);
		caller = stacks->nodes.items[earlier].caller;
	}
	array_push(&stacks->nodes, (struct stack_node){ caller, frame });
	return stacks->nodes.count - 1;
}

/* Adds a node for a location's function, and one for each function inlined there. */
static uint32_t add_location(struct translation *in, uint32_t node, uint32_t location,
			     bool no_inlined)
{
	const struct names *names = &in->recording->names;
	const struct place *place = &names->places.items[location];
	uint32_t scopes[MOST_INLINE_DEPTH], depth = 0;

	if (!names->scopes.items[place->scope].function ||
	    in->recording->modules.items[place->module].kind == MODULE_CUT)
		return add_node(in->stacks, node, frame_of_module(in, place->module));
	for (uint32_t scope = place->scope; scope; scope = names->scopes.items[scope].inlined_at) {
		if (no_inlined)
			depth = 0;
		depth = MIN(depth, MOST_INLINE_DEPTH - 1);
		scopes[depth++] = scope;
	}
	while (depth--)
		node = add_node(in->stacks, node, frame_of_scope(in, scopes[depth]));
	return node;
}

static uint32_t node_of_stack(struct translation *in, uint32_t stack)
{
	const struct call *calls = in->recording->calls.items;

	if (stack >= in->nodes.count)
		array_resize(&in->nodes, in->recording->calls.count);
	for (; stack && !in->nodes.items[stack]; stack = calls[stack].caller)
		array_push(&in->waiting, stack);

	uint32_t node = in->nodes.items[stack];

	while (in->waiting.count) {
		stack = in->waiting.items[--in->waiting.count];
		node = in->nodes.items[stack] = add_location(in, node, calls[stack].location,
							     in->stacks->options.no_inlined);
	}
	return node;
}

static uint32_t column_of(struct translation *in, uint32_t row)
{
	struct stacks *stacks = in->stacks;
	const struct event_type *event_type = &in->recording->event_types.items[row];

	if (in->columns_plus_one[row])
		return in->columns_plus_one[row] - 1;

	struct column column = { pool_text(&stacks->strings, string_of(in, event_type->name)),
				 event_type->unit, event_type->kind,
				 stacks->options.by_recording ? stacks->recording_count : 0 };
	uint32_t n = columns_find(&stacks->columns, column);

	in->columns_plus_one[row] = n + 1;
	return n;
}

static uint32_t find_leaf(struct translation *in, struct leaf_key key)
{
	struct stacks *stacks = in->stacks;

	key.leaf = stacks->leaves.count;

	uint32_t row = table_intern_key(&in->leaves, &key, offsetof(struct leaf_key, leaf));

	if (in->leaves.items[row].leaf == stacks->leaves.count) {
		/* What is called is the function, whatever was inlined at its first instruction. */
		bool no_inlined = stacks->options.no_inlined ||
				  stacks->columns.items[key.column].kind == KIND_CALLS;
		uint32_t node =
			add_location(in, node_of_stack(in, key.stack), key.location, no_inlined);

		array_push(&stacks->leaves, (struct stack_leaf){ node, key.column });
	}
	return in->leaves.items[row].leaf;
}

static void add_hit(void *context, const struct hit *hit)
{
	struct translation *in = context;
	struct stacks *stacks = in->stacks;

	if (!hit->event_type)
		return;

	struct total total = { hit->sample.count, hit->sample.weight };
	struct leaf_key key = { hit->sample.stack, hit->location, column_of(in, hit->event_type) };
	struct leaf_key *last = &in->last_leaves[hit->sample.point];

	if (last->stack != key.stack || last->location != key.location ||
	    last->column != key.column + 1)
		*last = (struct leaf_key){ key.stack, key.location, key.column + 1,
					   find_leaf(in, key) };
	total_add(&stacks->leaves.items[last->leaf].total, total);
	total_add(&stacks->columns.items[key.column].total, total);
	if (stacks->options.visit)
		stacks->options.visit(stacks->options.context, in->recording, hit, last->leaf);
}

bool stacks_add(struct stacks *stacks, struct recording *recording, const struct filter *filter,
		GError **error)
{
	g_autofree uint32_t *strings = g_new0(uint32_t, recording->strings.texts.count);
	g_autofree uint32_t *routines = g_new0(uint32_t, recording->names.functions.count);
	g_autofree uint32_t *frames = g_new0(uint32_t, recording->names.scopes.count);
	g_autofree uint32_t *module_frames = g_new0(uint32_t, recording->modules.count);
	g_autofree uint32_t *columns = g_new0(uint32_t, recording->event_types.count);
	g_autofree struct leaf_key *last_leaves = g_new0(struct leaf_key, recording->points.count);
	struct translation in = { stacks, recording,	 strings, routines,
				  frames, module_frames, columns, .last_leaves = last_leaves };
	uint32_t main_event_type = filter_main_event_type(filter, recording);

	/* Columns otherwise come in the order of their first hits. */
	if (main_event_type)
		column_of(&in, main_event_type);

	bool visited =
		stacks->options.visit
			? hits_visit(recording, filter, stacks->options.timed, add_hit, &in, error)
			: hits_visit_points(recording, filter, true, add_hit, &in, error);

	stacks->recording_count++;
	array_free(&in.nodes);
	array_free(&in.waiting);
	table_free(&in.leaves);
	return visited;
}

void stacks_weigh(const struct stacks *stacks, uint32_t column, struct weighed_stacks *weighed)
{
	uint32_t count = stacks->nodes.count;

	*weighed = (struct weighed_stacks){ stacks, g_new0(struct total, count),
					    g_new0(struct total, count), g_new0(uint32_t, count),
					    g_new0(uint32_t, count) };
	for_each(leaf, &stacks->leaves)
		if (leaf->column == column)
			total_add(&weighed->self[leaf->node], leaf->total);
	for (uint32_t node = count - 1; node; node--) {
		uint32_t caller = stacks->nodes.items[node].caller;

		total_add(&weighed->total[node], weighed->self[node]);
		if (total_is_empty(weighed->total[node]))
			continue;
		total_add(&weighed->total[caller], weighed->total[node]);
		weighed->next_sibling[node] = weighed->first_callee[caller];
		weighed->first_callee[caller] = node;
	}
}

void weighed_stacks_free(struct weighed_stacks *weighed)
{
	g_free(weighed->self);
	g_free(weighed->total);
	g_free(weighed->first_callee);
	g_free(weighed->next_sibling);
}
