#include "events/event.h"

#include <linux/perf_event.h>
#include <string.h>

#include "events/constraints.h"

void event_list_free(event_list *events)
{
	for_each(event, events)
		g_free(event->name);
	array_free(events);
}

bool event_is_hardware(const struct event *event)
{
	return event->perf_type != PERF_TYPE_SOFTWARE && !event_is_tracepoint(event);
}

bool event_is_tracepoint(const struct event *event)
{
	return event->perf_type == PERF_TYPE_TRACEPOINT;
}

bool event_is_timer(const struct event *event)
{
	return event->perf_type == PERF_TYPE_SOFTWARE &&
	       event->perf_config <= PERF_COUNT_SW_TASK_CLOCK;
}

enum event_cause event_cause_by_name(const char *name)
{
	static const struct {
		enum event_cause cause;
		const char *parts[8];
	} clues[] = {
		{ CAUSE_TIME, { "cycles", "clk", "stall", "slots", "topdown", "pend" } },
		{ CAUSE_BRANCH, { "branch", "br_", "_brn" } },
		{ CAUSE_MEMORY, { "cache", "mem", "load", "store", "l1d", "dtlb", "ls_" } },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(clues); i++)
		for (const char *const *part = clues[i].parts; *part; part++)
			if (strstr(name, *part))
				return clues[i].cause;
	return CAUSE_INSTRUCTION;
}

void event_configure(const struct event *event, unsigned core_type, struct perf_event_attr *attr)
{
	const struct core_type *type = &processor_here()->types[core_type];
	bool generic =
		event->perf_type == PERF_TYPE_HARDWARE || event->perf_type == PERF_TYPE_HW_CACHE;

	attr->type = event->perf_type;
	attr->config = event->perf_config;
	attr->config1 = event->perf_config1;
	if (event->perf_type == PERF_TYPE_RAW) {
		attr->type = type->perf_type;
		attr->config = event->on[core_type].code;
		attr->config1 = event->on[core_type].extra;
		/* The kernel never moves this code to a general counter by itself. */
		if (attr->config == SLOTS_CODE && !processor_here()->has_slots_counter)
			attr->config = general_code_of(type->design, SLOTS_CODE) ?: SLOTS_CODE;
	} else if (generic && type->perf_type != PERF_TYPE_RAW) {
		attr->config |= (uint64_t)type->perf_type << PERF_PMU_TYPE_SHIFT;
	}
}
