#include "events/event.h"

#include <cpuid.h>
#include <linux/perf_event.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

enum { MOST_EVENTS = 256 };

static const struct generic_event {
	const char *name, *alias;
	enum event_cause cause;
	uint32_t type, config;
	uint16_t intel, amd;
} generic_events[] = {
	{ "cycles", "cpu-cycles", CAUSE_TIME, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 0x003c,
	  0x0076 },
	{ "instructions", "", CAUSE_INSTRUCTION, PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS,
	  0x00c0, 0x00c0 },
	{ "branches", "branch-instructions", CAUSE_BRANCH, PERF_TYPE_HARDWARE,
	  PERF_COUNT_HW_BRANCH_INSTRUCTIONS, 0x00c4, 0x00c2 },
	{ "branch-misses", "", CAUSE_BRANCH, PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES,
	  0x00c5, 0x00c3 },
	{ "cache-references", "", CAUSE_MEMORY, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES,
	  0x4f2e, 0xff60 },
	{ "cache-misses", "", CAUSE_MEMORY, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, 0x412e,
	  0x0964 },
	{ "cpu-clock", "timer", CAUSE_TIME, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK },
};

static uint64_t select_of(const struct generic_event *generic)
{
	unsigned leaves, vendor, ecx, edx;

	__cpuid(0, leaves, vendor, ecx, edx);
	return vendor == signature_INTEL_ebx ? generic->intel : generic->amd;
}

static bool parse_name(struct event *event, const char *name, GError **error)
{
	guint64 code = 0;
	bool raw = *name == 'r' &&
		   g_ascii_string_to_unsigned(name + (g_str_has_prefix(name, "r0x") ? 3 : 1), 16, 1,
					      UINT64_MAX, &code, NULL);

	*event = (struct event){ .cause = CAUSE_INSTRUCTION,
				 .perf_type = PERF_TYPE_RAW,
				 .perf_config = code,
				 .select = code,
				 .has_select = raw };
	for (size_t i = 0; i < G_N_ELEMENTS(generic_events); i++) {
		const struct generic_event *generic = &generic_events[i];

		if (raw && code == select_of(generic))
			event->cause = generic->cause;
		if (!*name || (strcmp(name, generic->name) && strcmp(name, generic->alias)))
			continue;
		*event = (struct event){ .cause = generic->cause,
					 .perf_type = generic->type,
					 .perf_config = generic->config,
					 .select = select_of(generic),
					 .has_select = generic->type == PERF_TYPE_HARDWARE };
		return true;
	}
	return raw ||
	       fail_usage(
		       error,
		       "there is no event '%s'; choose from cycles, instructions, branches, branch-misses, cache-references, cache-misses, cpu-clock, or a raw code such as r00c0",
		       name);
}

static bool parse_modifier(struct event *event, const char *modifier, GError **error)
{
	if (g_str_has_prefix(modifier, "sa="))
		return text_to_number(modifier + 3, "sa=", 1, UINT64_C(1) << 46, &event->period,
				      error);
	if (!*modifier || modifier[strspn(modifier, "ukp")])
		return fail_usage(
			error,
			"there is no event modifier ':%s'; choose from :u, :k, :p and :sa=PERIOD",
			modifier);
	for (; *modifier; modifier++) {
		event->user |= *modifier == 'u';
		event->kernel |= *modifier == 'k';
		event->precise += *modifier == 'p' && event->precise < 3;
	}
	return true;
}

static bool parse_event(struct event *event, const char *text, GError **error)
{
	g_autofree char *lower = g_ascii_strdown(text, -1);
	g_auto(GStrv) parts = g_strsplit(lower, ":", -1);

	if (!parse_name(event, g_strstrip(parts[0]), error))
		return false;
	for (char **modifier = parts + 1; *modifier; modifier++)
		if (!parse_modifier(event, g_strstrip(*modifier), error))
			return false;
	if (event->user == event->kernel)
		event->user = event->kernel = true;
	event->name = g_strconcat(parts[0], !event->kernel ? ":u" : !event->user ? ":k" : "", NULL);
	return true;
}

bool event_list_parse(event_list *events, const char *list, GError **error)
{
	g_auto(GStrv) items = text_split_list(list);

	for (char **item = items; *item; item++) {
		struct event event;

		if (events->count == MOST_EVENTS)
			return fail_usage(error, "at most %d events can be given", MOST_EVENTS);
		if (!parse_event(&event, *item, error))
			return false;
		array_push(events, event);
	}
	return *items ||
	       fail_usage(error, "the event list is empty; name an event, such as cycles");
}

void event_list_free(event_list *events)
{
	for_each(event, events)
		g_free(event->name);
	array_free(events);
}

bool event_is_hardware(const struct event *event)
{
	return event->perf_type != PERF_TYPE_SOFTWARE && event->perf_type != PERF_TYPE_TRACEPOINT;
}

bool event_is_timer(const struct event *event)
{
	return event->perf_type == PERF_TYPE_SOFTWARE &&
	       event->perf_config <= PERF_COUNT_SW_TASK_CLOCK;
}
