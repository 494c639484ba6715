/* One line for each stack: its frames joined by semicolons, then a number. */
#include "base/clock.h"
#include "base/text.h"
#include "show/export/export.h"

/* A stack by its names alone. Row 0 is the empty one. */
struct fold {
	uint32_t caller, name;
	uint64_t amount;
};

struct origin {
	uint32_t leaf, process;
	struct total total;
};

struct folding {
	struct pool names;
	TABLE(struct origin) origins;
	TABLE(struct fold) folds;
	bool many_processes;
};

static uint32_t name_of(struct folding *folding, const char *text)
{
	g_autofree char *safe = g_strdelimit(text_printable(*text ? text : "[unknown]"), ";", ',');

	return pool_intern(&folding->names, safe);
}

static void add_hit(void *context, const struct run *run, const struct hit *hit, uint32_t leaf)
{
	const struct recording *recording = run->recording;
	struct folding *folding = context;
	const struct process *process =
		&recording->processes.items[recording->threads.items[hit->sample.thread].process];
	struct origin origin = {
		.leaf = leaf, .process = name_of(folding, recording_text(recording, process->name))
	};
	uint32_t row = table_intern_key(&folding->origins, &origin, offsetof(struct origin, total));

	folding->many_processes |= origin.process != folding->origins.items[0].process;
	total_add(&folding->origins.items[row].total, hit_total(hit));
}

static uint32_t fold_on(struct folding *folding, uint32_t caller, uint32_t name)
{
	struct fold fold = { .caller = caller, .name = name };

	return table_intern_child(&folding->folds, &fold, offsetof(struct fold, amount), caller);
}

/* Waits differ in length, so counting them would mislead; they are given in microseconds. */
static uint64_t amount_of(const struct export_request *request, const struct column *column,
			  struct total total)
{
	bool waits = column->kind != KIND_SAMPLED && column->unit == UNIT_NANOSECONDS;

	return !request->weights && !waits	  ? total.count
	       : column->unit == UNIT_NANOSECONDS ? (total.weight + MICROSECOND / 2) / MICROSECOND
						  : total.weight;
}

static void fold_stacks(const struct export_request *request, const struct stacks *stacks,
			struct folding *folding)
{
	g_autoptr(GPtrArray) functions = stacks_function_names(stacks, request->short_names);
	g_autofree uint32_t *names = g_new(uint32_t, functions->len);
	/* For each node: the root that it was last folded under, and the fold that came of it. */
	g_autofree struct folded {
		uint32_t root, fold;
	} *known = g_new0(struct folded, stacks->nodes.count);
	bool side_by_side =
		stacks->columns.count > 1 && stacks->columns.items[0].kind == KIND_SAMPLED;
	ARRAY(uint32_t) path = { 0 };

	for (uint32_t i = 0; i < functions->len; i++)
		names[i] = name_of(folding, functions->pdata[i]);
	for_each(origin, &folding->origins) {
		const struct stack_leaf *leaf = &stacks->leaves.items[origin->leaf];
		const struct column *column = &stacks->columns.items[leaf->column];
		uint32_t root = side_by_side ? fold_on(folding, 0, name_of(folding, column->name))
					     : 0,
			 node;

		if (leaf->column && !side_by_side)
			continue;
		root = folding->many_processes ? fold_on(folding, root, origin->process) : root;
		for (node = leaf->node; node && !(known[node].fold && known[node].root == root);
		     node = stacks->nodes.items[node].caller)
			array_push(&path, node);

		uint32_t fold = node ? known[node].fold : root;

		while (path.count) {
			node = path.items[--path.count];
			fold = fold_on(folding, fold, names[stacks_frame(stacks, node)->function]);
			known[node] = (struct folded){ root, fold };
		}
		folding->folds.items[fold].amount += amount_of(request, column, origin->total);
	}
	array_free(&path);
}

static void print_folds(const struct folding *folding, FILE *out)
{
	g_autoptr(GString) text = g_string_new(NULL);
	ARRAY(uint32_t) names = { 0 };

	for_each(fold, &folding->folds) {
		if (!fold->amount)
			continue;
		for (const struct fold *at = fold; at->name; at = &folding->folds.items[at->caller])
			array_push(&names, at->name);
		while (names.count) {
			g_string_append(text,
					pool_text(&folding->names, names.items[--names.count]));
			g_string_append_c(text, names.count ? ';' : ' ');
		}
		put_number(text, fold->amount, 1);
		format_flush(g_string_append_c(text, '\n'), out);
	}
	array_free(&names);
}

bool export_folded(const struct export_request *request, FILE *out, GError **error)
{
	g_auto(stacks_t) stacks = { 0 };
	struct folding folding = { 0 };

	pool_init(&folding.names);
	array_resize(&folding.folds, 1);

	bool read = stacks_init(&stacks, request->profile,
				&(struct stack_options){ .visit = add_hit, .context = &folding },
				error);

	if (read) {
		fold_stacks(request, &stacks, &folding);
		print_folds(&folding, out);
	}
	pool_free(&folding.names);
	table_free(&folding.origins);
	table_free(&folding.folds);
	return read;
}
