/* Totals, call trees, callers and call counts, as text, CSV or JSON. */
#pragma once

#include "analyse/call_view.h"
#include "show/text/format.h"

struct call_report {
	const struct call_view *view;
	const struct stacks *stacks;
	call_sections sections;
};

void calls_print_text(FILE *out, const struct call_report *report);
void calls_print_csv(FILE *out, const struct call_report *report);
/* `account` is the object that the rows are added to. */
void calls_print_json(FILE *out, const struct call_report *report, json_t *account);
