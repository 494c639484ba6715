/* What the user asked to sample or count, in terms that either source can program. */
#pragma once

#include "base/array.h"
#include "events/processor.h"
#include "store/tables.h"

/* Intel's codes for what no select can hold: fixed counter n, and byte n of the topdown metrics. */
#define FIXED_CODE(n) (((n) + 1) << 8)
#define METRIC_CODE(n) (0x8000 + ((n) << 8))
#define SLOTS_CODE FIXED_CODE(3)

#define LONGEST_PERIOD (UINT64_C(1) << 46)

enum { INTEL_CYCLES = 0x3c, AMD_CYCLES = 0x76 };

/* These complete some of Intel's events. There are two offcore registers, and one of each other. */
enum extra_register {
	EXTRA_NONE,
	EXTRA_OFFCORE,
	EXTRA_LOAD_LATENCY,
	EXTRA_FRONTEND,
	EXTRA_UNKNOWN, /* one that only an event file names */
	EXTRA_KINDS
};

/* Whether PEBS gives an event's exact address, by the word of its vendor's list. */
enum pebs_support { PEBS_UNSAID, PEBS_ABSENT, PEBS_PRESENT };

/* An event on one type of core. */
struct encoding {
	uint64_t code; /* the event select, without the bits that enable it; 0 if it is unknown */
	uint64_t extra; /* the value of the extra register that the code implies */
	uint32_t counters; /* the general counters that its list allows; 0 if none says */
	uint8_t slots; /* that each count stands for, where slots are counted by the cycle; or 0 */
	/* A list says which extra register it takes; otherwise that follows from the code. */
	bool filed;
	bool first_register_only; /* of the two offcore ones */
	enum extra_register extra_register;
	enum pebs_support pebs;
};

struct event {
	char *name; /* as reports show it, with :u or :k */
	enum event_cause cause;
	bool user, kernel;
	uint8_t precise; /* the number of p's in :p */
	uint64_t period; /* the mean, from sa=; 0 means the collection's frequency */

	/* For perf_event. With PERF_TYPE_RAW, the configuration is in `on`. */
	uint32_t perf_type;
	uint64_t perf_config, perf_config1;

	struct encoding on[MOST_CORE_TYPES]; /* as in processor_here()->types */
	uint8_t lacking; /* a bit for each of those types that does not have it */

	/* Of an event outside the cores, such as power/energy-pkg/. The strings are interned. */
	const char *pmu, *unit;
	double scale;
};

typedef ARRAY(struct event) event_list;

struct event_catalogue;

/* Appends the events of a list such as "cycles:u, INST_RETIRED.ANY:SA=20011, cpu/event=0xc4/". */
bool event_list_parse_from(struct event_catalogue *catalogue, event_list *events, const char *list,
			   GError **error);
/* The same, for sampling, and without event files. */
bool event_list_parse(event_list *events, const char *list, GError **error);
void event_list_free(event_list *events);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(event_list, event_list_free)

/* Whether the event needs a PMU. */
bool event_is_hardware(const struct event *event);
bool event_is_tracepoint(const struct event *event);
/* Whether it is the kernel's timer, whose periods are nanoseconds. */
bool event_is_timer(const struct event *event);

/* Whether it needs one of the cores' own counters. */
static inline bool is_core_event(const struct event *event)
{
	return event_is_hardware(event) && !event->pmu;
}

static inline bool event_is_lacking(const struct event *event, unsigned core_type)
{
	return event->lacking >> core_type & 1;
}

/* What one count of the hardware's is worth, in the event's own unit. */
static inline unsigned event_scale(const struct event *event, unsigned core_type)
{
	return event->on[core_type].slots ?: 1;
}

static inline bool code_is_metric(uint64_t code)
{
	return (code & ~UINT64_C(0x0700)) == METRIC_CODE(0);
}

/* The likely cause of a hardware event, from its name in lower case. */
enum event_cause event_cause_by_name(const char *name);

struct perf_event_attr;
/* Sets the type and configuration with which perf_event counts it on one type of core. */
void event_configure(const struct event *event, unsigned core_type, struct perf_event_attr *attr);
