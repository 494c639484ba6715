/* Totals, call trees, callers and call counts, as text, CSV or JSON. */
#pragma once

#include "analyse/call_view.h"
#include "show/text/format.h"

struct call_report {
	const struct profile *profile;
	const struct call_view *view;
	const struct stacks *stacks;
	call_sections sections;
};

void calls_print(FILE *out, const struct call_report *report, enum format format);
