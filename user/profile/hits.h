/* The samples of a recording as every view sees them: corrected, then filtered. */
#pragma once

#include "profile/charge.h"
#include "store/recording.h"
#include "system/cpus.h"

/* Each list is NULL or NULL-ended, and holds shell patterns; a sample must match every list. */
struct filter {
	char **processes, **threads; /* names or ids */
	char **modules; /* paths or base names */
	char **functions, **marks, **events;
	bool some_cpus;
	struct cpus cpus;
	uint64_t from, to; /* since the recording began; `to` is 0 for no limit */
	bool raw; /* no skid correction */
	bool kernel_waits; /* a wait keeps its kernel frames, rather than ending where it left user
			      code */
	bool call_counts; /* those alone; otherwise they are left out, unless `events` names them */
	bool system_calls; /* every hit is given its own, and not only those with a state */
	struct charge_rule charge; /* applied before the patterns */
};

struct hit {
	struct sample sample; /* its stack, count and weight are the corrected ones */
	uint32_t event_type;
	uint32_t location; /* corrected; the point still has the raw one */
	uint32_t blame_flags;
	uint32_t
		state; /* of a thread's time: the event type running, blocked or runnable; else 0 */
	uint32_t system_call; /* a string; see `system_calls` in the filter */
	bool shared; /* its point's samples were split between several instructions */
};

bool filter_wants_event_type(const struct filter *filter, const struct recording *recording,
			     uint32_t event_type);
/*
 * The row of the event type that stands for the whole recording, since the others only break it
 * down: bytes allocated, or wall-clock time. 0 if there is none, or the filter names the event
 * types.
 */
uint32_t filter_main_event_type(const struct filter *filter, const struct recording *recording);

typedef void hit_visitor(void *context, const struct hit *hit);

/*
 * Counts stay whole numbers and add up to the recording's. Unless `timed`, hits that are alike
 * may come summed, with no time. Visiting may add rows to recording->calls.
 * A hit that has a state comes twice: the second time, its event type is KIND_WALL_CLOCK's.
 */
bool hits_visit(struct recording *recording, const struct filter *filter, bool timed,
		hit_visitor *visit, void *context, GError **error);

/* The same but quicker, for a visitor that ignores threads, CPUs, marks and details. */
bool hits_visit_points(struct recording *recording, const struct filter *filter, bool stacks,
		       hit_visitor *visit, void *context, GError **error);

/* "exact", "corrected" or "raw". */
const char *hits_attribution(const struct recording *recording, const struct filter *filter);
