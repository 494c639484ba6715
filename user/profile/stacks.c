#include "profile/stacks.h"

#include "base/short_names.h"
#include "base/text.h"
#include "profile/filter.h"
#include "profile/own.h"

struct leaf_key {
	uint32_t stack, location, column;
	uint32_t leaf;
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
	TABLE(struct leaf_key) leaves;
};

void stacks_free(struct stacks *stacks)
{
	pool_free(&stacks->strings);
	table_free(&stacks->functions);
	table_free(&stacks->frames);
	array_free(&stacks->nodes);
	array_free(&stacks->leaves);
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
				.leaf = stacks->leaves.count };
	uint32_t row = table_intern_key(&in->leaves, &key, offsetof(struct leaf_key, leaf));
	uint32_t leaf = in->leaves.items[row].leaf;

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

	enum grain grain = options->timed   ? GRAIN_TIMED
			   : options->visit ? GRAIN_UNTIMED
					    : GRAIN_STACKS;
	bool visited = run_visit(run, filter, grain, add_hit, &in, error);

	array_free(&in.strings.known);
	stack_builder_free(&in.builder);
	table_free(&in.leaves);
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

void stacks_weigh(const struct stacks *stacks, uint32_t column, struct weighed_stacks *weighed)
{
	uint32_t count = stacks->nodes.count;

	*weighed = (struct weighed_stacks){ .stacks = stacks,
					    .total = g_new0(struct total, count),
					    .first_callee = g_new0(uint32_t, count),
					    .next_sibling = g_new0(uint32_t, count) };
	for_each(leaf, &stacks->leaves)
		if (leaf->column == column)
			total_add(&weighed->total[leaf->node], leaf->total);
	for (uint32_t node = count - 1; node; node--) {
		uint32_t caller = stacks->nodes.items[node].caller;

		if (total_is_empty(weighed->total[node]))
			continue;
		total_add(&weighed->total[caller], weighed->total[node]);
		weighed->next_sibling[node] = weighed->first_callee[caller];
		weighed->first_callee[caller] = node;
	}
}

struct total weighed_self(const struct weighed_stacks *weighed, uint32_t node)
{
	struct total self = weighed->total[node];

	for (uint32_t next = weighed->first_callee[node]; next;
	     next = weighed->next_sibling[next]) {
		self.count -= weighed->total[next].count;
		self.weight -= weighed->total[next].weight;
	}
	return self;
}

void weighed_stacks_free(struct weighed_stacks *weighed)
{
	g_free(weighed->total);
	g_free(weighed->first_callee);
	g_free(weighed->next_sibling);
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
