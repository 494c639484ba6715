/* One line for each stack: its frames joined by semicolons, then a number. */
#include "base/clock.h"
#include "base/sort.h"
#include "base/text.h"
#include "show/export/export.h"

/* Part of a line's number. */
struct fold {
	uint64_t order; /* two numbers; see list_folds and order_folds */
	uint64_t amount;
};

struct folding {
	struct stacks stacks; /* a leaf's label is the name of its process */
	struct pool names;
	uint32_t *function_names;
	ARRAY(struct fold) folds;
	bool many_processes, side_by_side;

	const struct process *last_process;
	uint32_t last_name;
};

static uint32_t name_of(struct folding *folding, const char *text)
{
	g_autofree char *safe = g_strdelimit(text_printable(*text ? text : "[unknown]"), ";", ',');

	return pool_intern(&folding->names, safe);
}

static uint32_t process_name(void *context, const struct run *run, const struct hit *hit)
{
	const struct recording *recording = run->recording;
	struct folding *folding = context;
	const struct process *process =
		&recording->processes.items[recording->threads.items[hit->sample.thread].process];

	if (process != folding->last_process) {
		uint32_t name = name_of(folding, recording_text(recording, process->name));

		folding->many_processes |= folding->last_process && name != folding->last_name;
		folding->last_process = process;
		folding->last_name = name;
	}
	return folding->last_name;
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

/* A fold for each leaf, ordered by its root (the event and process) and then by the leaf. */
static void list_folds(const struct export_request *request, struct folding *folding)
{
	const struct stacks *stacks = &folding->stacks;
	TABLE(uint64_t) roots = { 0 };

	array_reserve(&folding->folds, stacks->leaves.count);
	for (uint32_t n = 0; n < stacks->leaves.count; n++) {
		const struct stack_leaf *leaf = &stacks->leaves.items[n];
		uint64_t root = (uint64_t)leaf->column << 32 | stacks->labels.items[n];
		uint64_t number = table_intern(&roots, root);

		if (!leaf->column || folding->side_by_side)
			array_push(&folding->folds,
				   (struct fold){ number << 32 | n,
						  amount_of(request,
							    &stacks->columns.items[leaf->column],
							    leaf->total) });
	}
	table_free(&roots);
	array_sort_by_first(&folding->folds);
}

static bool have_same_root(const struct stacks *stacks, uint32_t a, uint32_t b)
{
	return stacks->leaves.items[a].column == stacks->leaves.items[b].column &&
	       stacks->labels.items[a] == stacks->labels.items[b];
}

/* Orders them by the root's first leaf that passes through their node, and then by the node. */
static void order_folds(struct folding *folding)
{
	const struct stacks *stacks = &folding->stacks;
	uint32_t *first_plus_one = g_new0(uint32_t, stacks->nodes.count);

	for_each(fold, &folding->folds) {
		uint32_t leaf = (uint32_t)fold->order, end = stacks->leaves.items[leaf].node;

		for (uint32_t node = end;
		     node && !(first_plus_one[node] &&
			       have_same_root(stacks, first_plus_one[node] - 1, leaf));
		     node = stacks->nodes.items[node].caller)
			first_plus_one[node] = leaf + 1;
		fold->order = (uint64_t)(first_plus_one[end] - 1) << 32 | end;
	}
	g_free(first_plus_one);
	array_sort_by_first(&folding->folds);
}

static void print_folds(struct folding *folding, FILE *out)
{
	const struct stacks *stacks = &folding->stacks;
	g_autoptr(GString) text = g_string_new(NULL);
	ARRAY(uint32_t) names = { 0 };

	for_each(fold, &folding->folds) {
		uint32_t leaf = fold->order >> 32;

		if (fold != array_last(&folding->folds) && fold[1].order == fold->order) {
			fold[1].amount += fold->amount;
			continue;
		}
		if (!fold->amount)
			continue;
		for (uint32_t node = (uint32_t)fold->order; node;
		     node = stacks->nodes.items[node].caller)
			array_push(&names,
				   folding->function_names[stacks_frame(stacks, node)->function]);
		if (folding->many_processes)
			array_push(&names, stacks->labels.items[leaf]);
		if (folding->side_by_side)
			array_push(&names,
				   name_of(folding,
					   stacks->columns.items[stacks->leaves.items[leaf].column]
						   .name));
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

static void fold_stacks(const struct export_request *request, struct folding *folding)
{
	struct stacks *stacks = &folding->stacks;
	g_autoptr(GPtrArray) functions = stacks_function_names(stacks, request->short_names);

	folding->side_by_side =
		stacks->columns.count > 1 && stacks->columns.items[0].kind == KIND_SAMPLED;
	folding->function_names = g_new(uint32_t, functions->len);
	for (uint32_t i = 0; i < functions->len; i++)
		folding->function_names[i] = name_of(folding, functions->pdata[i]);
	stacks_merge(stacks, folding->function_names);
	list_folds(request, folding);
	order_folds(folding);
}

bool export_folded(const struct export_request *request, FILE *out, GError **error)
{
	struct folding folding = { 0 };

	pool_init(&folding.names);

	bool read = stacks_init(
		&folding.stacks, request->profile,
		&(struct stack_options){ .label = process_name, .context = &folding }, error);

	if (read) {
		fold_stacks(request, &folding);
		print_folds(&folding, out);
	}
	stacks_free(&folding.stacks);
	pool_free(&folding.names);
	g_free(folding.function_names);
	array_free(&folding.folds);
	return read;
}
