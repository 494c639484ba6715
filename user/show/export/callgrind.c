/* For KCachegrind and callgrind_annotate. Samples cannot count calls, so each edge shows one. */
#include <inttypes.h>

#include "base/text.h"
#include "show/export/export.h"

/* A line's own cost if `callee` is 0, and otherwise the cost of its calls to that function. */
struct cost {
	uint32_t function, frame, callee, column;
	uint64_t weight;
};

typedef TABLE(struct cost) cost_table;

/* The format lets a name be given once, and by number afterwards. */
struct printer {
	const struct stacks *stacks;
	GPtrArray *functions;
	bool *files_given, *modules_given, *functions_given;
	FILE *out;
};

static void add_cost(cost_table *costs, const struct stacks *stacks, uint32_t node, uint32_t callee,
		     uint32_t column, uint64_t weight)
{
	struct cost key = { .function = stacks_frame(stacks, node)->function,
			    .frame = stacks->nodes.items[node].frame,
			    .callee = callee,
			    .column = column };

	if (node) {
		uint32_t row = table_intern_key(costs, &key, offsetof(struct cost, weight));

		costs->items[row].weight += weight;
	}
}

static void add_column(cost_table *costs, const struct stacks *stacks, uint32_t column)
{
	g_auto(weighed_stacks_t) weighed;

	stacks_weigh(stacks, column, &weighed);
	for_each(leaf, &stacks->leaves)
		if (leaf->column == column && leaf->total.weight)
			add_cost(costs, stacks, leaf->node, 0, column, leaf->total.weight);
	for (uint32_t node = 1; node < stacks->nodes.count; node++) {
		uint64_t weight = weighed_total(&weighed, node).weight;
		uint32_t caller = stacks->nodes.items[node].caller, known = costs->count;

		if (weight)
			add_cost(costs, stacks, caller, stacks_frame(stacks, node)->function,
				 column, weight);
		/* Readers expect a line that makes calls to have a cost of its own, even of 0. */
		if (costs->count > known)
			add_cost(costs, stacks, caller, 0, column, 0);
	}
}

static int by_function(const void *left, const void *right)
{
	const struct cost *a = left, *b = right;

	return COMPARE(a->function, b->function) ?: COMPARE(a->frame, b->frame) ?: COMPARE(a->callee, b->callee) ?: COMPARE(a->column, b->column);
}

static void print_name(struct printer *printer, const char *label, bool *given, uint32_t number,
		       const char *name)
{
	g_autofree char *safe = given[number] ? NULL : text_printable(name ?: "???");

	fprintf(printer->out, "%s=(%u)%s%s\n", label, number + 1, safe ? " " : "", safe ?: "");
	given[number] = true;
}

static void print_function(struct printer *printer, uint32_t row, bool callee)
{
	const struct function_id *function = &printer->stacks->functions.items[row];

	print_name(printer, callee ? "cob" : "ob", printer->modules_given, function->module,
		   stacks_text(printer->stacks, function->module));
	print_name(printer, callee ? "cfi" : "fl", printer->files_given, function->file,
		   stacks_text(printer->stacks, function->file));
	print_name(printer, callee ? "cfn" : "fn", printer->functions_given, row,
		   printer->functions->pdata[row]);
}

static void print_costs(struct printer *printer, const cost_table *costs)
{
	const struct stacks *stacks = printer->stacks;
	const struct cost *cost = costs->items, *end = cost + costs->count;
	uint32_t function = 0, file = 0;

	while (cost < end) {
		const struct cost first = *cost;
		const struct stack_frame *frame = &stacks->frames.items[first.frame];

		if (first.function != function) {
			function = first.function;
			file = stacks->functions.items[function].file;
			fputc('\n', printer->out);
			print_function(printer, function, false);
		}
		if (frame->file && frame->file != file) {
			file = frame->file;
			print_name(printer, "fi", printer->files_given, file,
				   stacks_text(stacks, file));
		}
		if (first.callee) {
			print_function(printer, first.callee, true);
			fputs("calls=1 0\n", printer->out);
		}
		fprintf(printer->out, "%u", frame->line);
		for (uint32_t column = 0; column < stacks->columns.count; column++) {
			bool here = cost < end && cost->frame == first.frame &&
				    cost->callee == first.callee && cost->column == column;

			fprintf(printer->out, " %" PRIu64, here ? cost++->weight : 0);
		}
		fputc('\n', printer->out);
	}
}

static void print_heading(const struct stacks *stacks, FILE *out)
{
	fputs("# callgrind format\nversion: 1\ncreator: sepctl " SEPCTL_VERSION
	      "\npositions: line\nevents:",
	      out);
	for_each(column, &stacks->columns) {
		g_autofree char *name = g_strcanon(g_strdup(column->name),
						   G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');

		fprintf(out, " %s%s", name, column->unit == UNIT_NANOSECONDS ? "_ns" : "");
	}
	fputs(stacks->columns.count ? "\nsummary:" : " none\nsummary: 0", out);
	for_each(column, &stacks->columns)
		fprintf(out, " %" PRIu64, column->total.weight);
	fputc('\n', out);
}

bool export_callgrind(const struct export_request *request, FILE *out, GError **error)
{
	g_auto(stacks_t) stacks = { 0 };
	cost_table costs = { 0 };

	if (!stacks_init(&stacks, request->profile, &(struct stack_options){ 0 }, error))
		return false;
	for (uint32_t column = 0; column < stacks.columns.count; column++)
		add_column(&costs, &stacks, column);
	array_sort(&costs, by_function);

	g_autoptr(GPtrArray) functions = stacks_function_names(&stacks, false);
	size_t strings = stacks.strings.texts.count;
	g_autofree bool *given = g_new0(bool, 2 * strings + functions->len);
	struct printer printer = { .stacks = &stacks,
				   .functions = functions,
				   .files_given = given,
				   .modules_given = given + strings,
				   .functions_given = given + 2 * strings,
				   .out = out };

	print_heading(&stacks, out);
	print_costs(&printer, &costs);
	table_free(&costs);
	return true;
}
