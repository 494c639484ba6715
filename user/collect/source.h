/*
 * A source is anything that contributes to a recording while it is made: the sampler (the driver
 * or perf_event), the side-band, and the lesser ones. collector/sources.c lists them all.
 */
#pragma once

#include "collect/plan.h"
#include "machine/perf.h"
#include "reduce/reducer.h"
#include "store/roll.h"
#include "store/writer.h"

/* The timer whose samples are totalled, as the sampler describes it. */
struct timing {
	uint64_t period; /* the mean; 0 if no event is a timer */
	bool user, kernel, per_thread;
	bool may_skip; /* periods, with nothing to show it */
};

/* What the sources of one collection share. */
struct collection {
	const struct plan *plan; /* the caller's, or `amended_plan` */
	struct recording *recording;
	struct reducer *reducer;
	char **environment; /* the command's; a source opened before the launch may change it */
	char **command; /* such a source may put this in the place of the plan's */
	/* If set, `command` is used only if this accepts the pid that it would have. */
	bool (*command_suits)(struct collection *collection, pid_t pid);
	pid_t child; /* the command, held before its exec while sources open; 0 if none */
	int epoll;
	/* Pauses or resumes. NULL once sampling has ended. */
	void (*set_sampling)(struct collection *collection, bool on);
	struct perf_rights rights;
	bool system_wide; /* as planned, if rights allow */
	pid_list processes; /* those to follow that are already running, descendants included */
	struct cgroup *cgroup; /* that of -G, if perf_event can give each sample's; or NULL */
	struct cpus returned_cpus; /* came online since the last round of drains */
	bool side_band_lost; /* so some processes may have gone unseen */
	bool multiplexed; /* some event lacked a counter for part of the time */
	struct timing timing;
	/* The caller's plan with what proven_open adds. Only its array of events is its own. */
	struct plan amended_plan;
};

/* The first member of each source's own structure. */
struct source {
	const struct source_ops *ops;
	uint64_t interval; /* the longest that it may go between drains; 0 for the usual second */
};

/* Any of these may be NULL, except close. */
struct source_ops {
	/* Sources open paused. */
	bool (*enable)(struct source *source, bool on, GError **error);
	/* Gives reducer_add all that has arrived. Also called when a watched file is ready. */
	void (*drain)(struct source *source, struct collection *collection);
	/* Called once, paused and drained: adds its last records, tallies and notes. */
	void (*finish)(struct source *source, struct collection *collection);
	/* Hands everything back. Called before naming starts, and on every failure. */
	void (*close)(struct source *source);
	/* For a source that holds numbers of rows other than event types: see store/roll.h. */
	void (*visit_rows)(struct source *source, const struct roll *roll);
	/* Writes what a killed run would need. Called after each flush or roll. */
	void (*save)(struct source *source, struct collection *collection);
	/* Slow work that a drain has called for. It waits until every source has been drained. */
	void (*catch_up)(struct source *source, struct collection *collection);
	/* Called once, when all have finished and every record has been processed. */
	void (*conclude)(struct source *source, struct collection *collection);
};

/*
 * Each source has a function of this type. One that the plan does not need returns NULL and sets
 * no error. A sampler interns its event types in the recording and sets info.source, but only
 * once it can no longer fail, since the next sampler is tried after it.
 */
typedef struct source *source_opener(struct collection *collection, GError **error);

/* The plan's events: through the module, through perf_event, or with the timer for cycles. */
source_opener driver_sampler_open, perf_sampler_open, timer_sampler_open;
/* It sets the collection's `returned_cpus` for the sources that are drained after it. */
source_opener side_band_open;
/* Context switches and wake-ups, from perf_event, whichever source samples the CPUs. */
source_opener off_cpu_open;
/* --count-calls: every call of the chosen functions, by caller. */
source_opener call_counter_open;
/* Allocations, from the library that is preloaded into the command. Opens before the launch. */
source_opener heap_open;

/* Wakes the collector when `fd` becomes readable (edge-triggered). Closing it ends the watch. */
void collection_watch(struct collection *collection, int fd);
/* The same, with flags in its epoll data. WATCH_CAN_WAIT: it is ready long before it is full. */
#define WATCH_CAN_WAIT (UINT64_C(1) << 32)
void collection_watch_with(struct collection *collection, int fd, uint64_t flags);

/* Appends the threads that events are tied to, where they are not by CPU. */
void collection_list_threads(const struct collection *collection, pid_list *tids);

/* The recording's row for one of the plan's events. */
uint32_t collection_event_type(struct collection *collection, const struct event *event);
/* Its name there. */
const char *collection_event_name(struct collection *collection, const struct event *event);

/* Sets a CPU's account of samples. `taken` is counted by the sampler, apart from the other two. */
void collection_tally(struct collection *collection, uint32_t cpu, uint64_t taken, uint64_t kept,
		      uint64_t lost);

/* Says that events were multiplexed, each on a counter for at least this share of the time. */
void note_multiplexing(struct recording *recording, double least_share);
/* Says that this many of the lost samples were precise ones that collided, if any were. */
void note_discarded(struct recording *recording, uint64_t discarded);
