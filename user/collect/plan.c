#include "collect/plan.h"

const char *const source_choice_names[] = { "auto", "driver", "perf", "timer", NULL };
const char *const stack_mode_names[] = { "none", "auto", "fp", "dwarf", "lbr", NULL };

void plan_free(struct plan *plan)
{
	event_list_free(&plan->events);
	array_free(&plan->pids);
	g_strfreev(plan->counted_functions);
	g_free(plan->output);
	g_free(plan->event_names);
	g_free(plan->preset);
	g_free(plan->event_files);
}
