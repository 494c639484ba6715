#include "profile/stacks.h"

#include "base/memory.h"
#include "base/short_names.h"
#include "base/text.h"
#include "profile/filter.h"
#include "profile/own.h"

struct leaf_key {
	uint32_t stack, location, column, label;
};

/* What one recording's rows have become. In the arrays, 0 means "not yet". */
struct translation {
	struct stacks *stacks;
	const struct run *run;
	struct own_code *own; /* NULL unless it is wanted */
	struct string_map strings;
	struct stack_builder builder;
	uint32_t *frames; /* of each scope */
	uint32_t *columns_plus_one;
	TABLE(struct leaf_key) leaves; /* the last rows of the stacks' */
};

void stacks_free(struct stacks *stacks)
{
	pool_free(&stacks->strings);
	table_free(&stacks->functions);
	table_free(&stacks->frames);
	array_free(&stacks->nodes);
	array_free(&stacks->leaves);
	array_free(&stacks->labels);
	array_free(&stacks->columns);
	array_free(&stacks->own);
	array_free(&stacks->of_identity);
}

/* The frame of the same function further out, or 0. Code without bounds may be anything. */
static uint32_t earlier_call(const struct stacks *stacks, uint32_t node, uint32_t function)
{
	const struct function_id *wanted = &stacks->functions.items[function];

	if ((!wanted->name && !wanted->line) || wanted->is_marker)
		return 0;
	while (node && stacks_frame(stacks, node)->function != function)
		node = stacks->nodes.items[node].caller;
	return node;
}

static uint32_t add_node(struct stacks *stacks, uint32_t caller, uint32_t frame)
{
	uint32_t earlier =
		stacks->options.fold_recursion
			? earlier_call(stacks, caller, stacks->frames.items[frame].function)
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

static uint32_t function_of(struct translation *in, const struct frame *frame)
{
	struct stacks *stacks = in->stacks;
	struct identities *identities = stacks->options.across_builds;
	struct function_id id = identity_within_build(&in->strings, frame->function, frame->module);

	if (!id.name && !id.module)
		id.module = pool_intern(&stacks->strings, "[unknown]");
	if (!identities || !id.name || id.is_marker)
		return table_intern(&stacks->functions, id);

	/* The first that is met stands for all the builds. */
	uint32_t same = identity_across_builds(identities, in->run->number, frame->function, 0);

	array_resize(&stacks->of_identity, identities->functions.count);
	if (!stacks->of_identity.items[same]) {
		id.name = pool_intern(
			&stacks->strings,
			pool_text(&identities->strings, identities->functions.items[same].name));
		stacks->of_identity.items[same] = table_intern(&stacks->functions, id);
	}
	return stacks->of_identity.items[same];
}

static uint32_t push_frame(void *context, uint32_t caller, const struct frame *frame)
{
	struct translation *in = context;
	uint32_t row = frame->function ? frame->scope : 0;

	/* Without a function there is no line either, and the frame depends on the module. */
	if (!row || !in->frames[row]) {
		const struct scope *scope = &in->run->recording->names.scopes.items[row];
		struct stack_frame own = { .function = function_of(in, frame),
					   .line = scope->line,
					   .inlined = frame->inlined };

		own.file = string_map_get(&in->strings, scope->file);
		in->frames[row] = table_intern(&in->stacks->frames, own);
		if (in->own) {
			array_resize(&in->stacks->own, in->stacks->functions.count);
			in->stacks->own.items[own.function] |= frame_is_own(in->own, frame);
		}
	}
	return add_node(in->stacks, caller, in->frames[row]);
}

static uint32_t column_of(struct translation *in, uint32_t row)
{
	struct stacks *stacks = in->stacks;
	const struct event_type *event_type = &in->run->recording->event_types.items[row];

	if (in->columns_plus_one[row])
		return in->columns_plus_one[row] - 1;

	struct column column = { .name = pool_text(&stacks->strings,
						   string_map_get(&in->strings, event_type->name)),
				 .unit = event_type->unit,
				 .kind = event_type->kind,
				 .recording = stacks->options.by_recording ? in->run->number : 0 };
	uint32_t n = columns_find(&stacks->columns, column);

	in->columns_plus_one[row] = n + 1;
	return n;
}

static void add_hit(void *context, const struct hit *hit)
{
	struct translation *in = context;
	struct stacks *stacks = in->stacks;

	if (!hit->event_type)
		return;

	struct leaf_key key = { .stack = hit->sample.stack,
				.location = hit->location,
				.column = column_of(in, hit->event_type),
				.label = stacks->options.label
						 ? stacks->options.label(stacks->options.context,
									 in->run, hit)
						 : 0 };
	uint32_t leaf = stacks->leaves.count - in->leaves.count;

	leaf += table_intern(&in->leaves, key);
	if (leaf == stacks->leaves.count) {
		/* What is called is the function, whatever was inlined at its first instruction. */
		bool is_call = stacks->columns.items[key.column].kind == KIND_CALLS;
		uint32_t node =
			stack_build(&in->builder, key.stack, key.location,
				    is_call ? scope_outermost(in->run->recording,
							      hit_scope(in->run->recording, hit))
					    : hit_scope(in->run->recording, hit));

		array_push(&stacks->leaves,
			   (struct stack_leaf){ .node = node, .column = key.column });
		if (stacks->options.label)
			array_push(&stacks->labels, key.label);
	}
	total_add(&stacks->leaves.items[leaf].total, hit_total(hit));
	total_add(&stacks->columns.items[key.column].total, hit_total(hit));
	if (stacks->options.visit)
		stacks->options.visit(stacks->options.context, in->run, hit, leaf);
}

static bool add_run(struct stacks *stacks, struct run *run, const struct filter *filter,
		    GError **error)
{
	const struct stack_options *options = &stacks->options;
	g_autofree uint32_t *frames = g_new0(uint32_t, run->recording->names.scopes.count);
	g_autofree uint32_t *columns = g_new0(uint32_t, run->recording->event_types.count);
	g_autoptr(own_code_t) own =
		options->find_own ? own_code_new(run->recording, &filter->charge) : NULL;
	struct translation in = {
		.own = own,
		.stacks = stacks,
		.run = run,
		.strings = { .recording = run->recording, .strings = &stacks->strings },
		.builder = { .run = run,
			     .push = push_frame,
			     .context = &in,
			     .no_inlined = options->no_inlined },
		.frames = frames,
		.columns_plus_one = columns,
	};
	uint32_t main_event_type = filter_main_event_type(filter, run->recording);

	/* Columns otherwise come in the order of their first hits. */
	if (main_event_type)
		column_of(&in, main_event_type);

	enum grain grain = options->timed		      ? GRAIN_TIMED
			   : options->visit || options->label ? GRAIN_UNTIMED
							      : GRAIN_STACKS;
	bool visited = run_visit(run, filter, grain, add_hit, &in, error);

	array_free(&in.strings.known);
	table_free(&in.leaves);
	stack_builder_free(&in.builder);
	return visited;
}

bool stacks_init(struct stacks *stacks, const struct profile *profile,
		 const struct stack_options *options, GError **error)
{
	*stacks = (struct stacks){ .options = *options };
	pool_init(&stacks->strings);
	array_resize(&stacks->functions, 1);
	array_resize(&stacks->frames, 1);
	array_resize(&stacks->nodes, 1);
	for_each(run, &profile->runs)
		if (!add_run(stacks, run, profile->filter, error))
			return false;
	return true;
}

/* For each frame, the first whose function has the same name; without names, itself. */
static uint32_t *first_namesakes(const struct stacks *stacks, const uint32_t *function_names)
{
	uint32_t *namesakes = g_new0(uint32_t, stacks->frames.count);
	ARRAY(uint32_t) first = { 0 };

	for (uint32_t frame = 1; frame < stacks->frames.count; frame++) {
		uint32_t name = function_names
					? function_names[stacks->frames.items[frame].function]
					: frame;

		array_resize(&first, MAX(first.count, name + 1));
		namesakes[frame] = first.items[name] = first.items[name] ?: frame;
	}
	array_free(&first);
	return namesakes;
}

void stacks_merge(struct stacks *stacks, const uint32_t *function_names)
{
	g_autofree uint32_t *frames = first_namesakes(stacks, function_names);
	uint32_t count = stacks->nodes.count, *merged = g_new0(uint32_t, count);
	/* It overwrites the nodes that have been read. */
	TABLE(struct stack_node) distinct = { .items = stacks->nodes.items,
					      .count = 1,
					      .capacity = count };

	for (uint32_t row = 1; row < count; row++) {
		struct stack_node node = { merged[distinct.items[row].caller],
					   frames[distinct.items[row].frame] };

		merged[row] = table_intern_child(&distinct, &node, sizeof(node), node.caller);
	}
	stacks->nodes.count = distinct.count;
	for_each(leaf, &stacks->leaves)
		leaf->node = merged[leaf->node];
	table_forget_index(&distinct);
	g_free(merged);
	memory_freed(count * sizeof(*merged));
}

static struct stack_chain *chain_at(struct weighed_stacks *weighed, uint32_t node)
{
	if (!weighed->chain_of[node]) {
		weighed->chain_of[node] = weighed->chains.count;
		array_push(&weighed->chains, (struct stack_chain){ 0 });
	}
	return &weighed->chains.items[weighed->chain_of[node]];
}

void stacks_weigh(const struct stacks *stacks, uint32_t column, struct weighed_stacks *weighed)
{
	uint32_t *chain_of = g_new0(uint32_t, (size_t)stacks->nodes.count + 1);

	*weighed = (struct weighed_stacks){ .stacks = stacks, .chain_of = chain_of };
	/* Enough for a leaf and a fork each, so that it is seldom copied. */
	array_reserve(&weighed->chains, 2 * (size_t)stacks->leaves.count);
	array_resize(&weighed->chains, 1);
	for_each(leaf, &stacks->leaves)
		if (leaf->column == column && !total_is_empty(leaf->total))
			total_add(&chain_at(weighed, leaf->node)->total, leaf->total);
	for (uint32_t node = stacks->nodes.count - 1; node; node--) {
		uint32_t caller = stacks->nodes.items[node].caller;

		if (caller == node - 1 && !chain_of[caller]) {
			chain_of[caller] = chain_of[node];
		} else if (chain_of[node]) {
			struct stack_chain *above = chain_at(weighed, caller);
			struct stack_chain *chain = chain_at(weighed, node);

			total_add(&above->total, chain->total);
			chain->next_sibling = above->first_callee;
			above->first_callee = node;
		}
	}
}

void weighed_stacks_free(struct weighed_stacks *weighed)
{
	g_free(weighed->chain_of);
	array_free(&weighed->chains);
}

static GStrv shorten_all(const struct stacks *stacks)
{
	g_autofree struct full_name *functions =
		g_new(struct full_name, stacks->functions.count + 1);

	for (uint32_t n = 0; n < stacks->functions.count; n++)
		functions[n] = stacks_full_name(stacks, n);
	return short_names(functions, stacks->functions.count, false);
}

GPtrArray *stacks_function_names(const struct stacks *stacks, bool shortened)
{
	GPtrArray *names = g_ptr_array_new_full(stacks->functions.count, g_free);
	g_auto(GStrv) shorter = shortened ? shorten_all(stacks) : NULL;

	for_each(function, &stacks->functions) {
		const char *module = basename(stacks_text(stacks, function->module) ?: "[unknown]");
		g_autofree char *nameless =
			function->name ? NULL
				       : g_strdup_printf(*module == '[' ? "%s" : "[%s]", module);
		const char *name =
			shorter ? shorter[names->len] : stacks_text(stacks, function->name);

		g_ptr_array_add(names, text_printable(nameless ?: name));
	}
	return names;
}
