/* The options of `sepctl report` that show stacks: totals, trees, callers and call counts. */
#pragma once

#include "cli/command.h"
#include "analyse/call_view.h"
#include "cli/view.h"

struct call_options {
	/* As typed. */
	bool total, counts, no_inline, fold_recursion;
	const char *tree, *root, *callers, *callees, *least_percent, *depth;

	/* Set by call_options_complete. */
	bool wanted;
	struct call_view view;
};

void call_options_add(struct call_options *options, struct options *parser);
/* After view_complete. */
bool call_options_complete(struct call_options *options, const struct view *view, GError **error);
void call_options_demand(const struct call_options *options, struct demands *demands);
/* The chosen view's INPUTS_ bits. */
unsigned call_options_needs(const struct call_options *options);

bool call_options_print(const struct call_options *options, const struct inputs *inputs,
			enum format format, GError **error);
