/*
 * A profile is what every view reads: the samples of some recordings, corrected for skid, charged
 * and filtered. It never changes a recording: the stacks and strings that it makes are its own.
 * profile/frames.h expands its stacks, and profile/identity.h says which functions are the same.
 */
#pragma once

#include "store/recording.h"
#include "system/cpus.h"

enum charge_to {
	CHARGE_NOWHERE,
	CHARGE_OWN, /* the nearest frame of the user's: see profile/own.h */
	CHARGE_MANAGED, /* the nearest caller that a runtime compiled or loaded */
};

/* The names of the choices, NULL-ended. */
extern const char *const charge_names[];

struct charge_rule {
	enum charge_to to;
	/* NULL, or NULL-ended patterns of modules, sources and functions: the user's, or not. */
	char **own, **system;
};

/* What becomes of the waits of idle threads: see profile/idle.h. */
enum idle_choice { IDLE_UNSAID /* as IDLE_SHOW */, IDLE_SHOW, IDLE_HIDE, IDLE_ONLY };

/* Each list is NULL or NULL-ended, and holds shell patterns; a sample must match every list. */
struct filter {
	char **processes, **threads; /* names or ids */
	char **modules; /* paths or base names */
	char **functions, **marks, **benchmarks, **events;
	bool some_cpus;
	struct cpus cpus;
	uint64_t from, to; /* since the recording began; `to` is 0 for no limit */
	bool raw; /* no skid correction */
	bool kernel_waits; /* a wait keeps its kernel frames, rather than ending where it left user
			      code */
	bool fold_libraries; /* listings count inlined library code on the line that uses it */
	bool call_counts; /* those alone; otherwise they are left out, unless `events` names them */
	bool system_calls; /* every hit is given its own, and not only those with a state */
	bool find_benchmarks; /* every hit is given its own, even if `benchmarks` is NULL */
	enum idle_choice idle;
	/* One row of a table, which a pattern could not always name alone. NULL is any. */
	struct zoom {
		const char *process, *thread, *module;
		uint32_t tid; /* goes with `thread` */
	} zoom;
	struct charge_rule charge; /* applied before the patterns */
};

/* One recording of a profile. Only profile/ looks at the members after `number`. */
struct run {
	const struct recording *recording;
	unsigned number; /* its position in the profile */
	TABLE(struct call) made_calls; /* by skid correction; numbered on from the recording's */
	struct pool system_calls;
	/* Each thread's last row and name, so that naming one does not split it. */
	uint32_t *last_rows, *thread_names;
	bool *idle_threads; /* see run_idle_threads */
	uint32_t *process_titles; /* such as "postgres: checkpointer"; else each one's name */
	struct benchmarks *benchmarks; /* see run_benchmarks */
};

struct note {
	const char *topic;
	char *text;
};

typedef ARRAY(struct note) note_list;

void note_list_add(note_list *notes, const char *topic, const char *format, ...)
	G_GNUC_PRINTF(3, 4);
void note_list_free(note_list *notes);

/* Set `filter`, and add the recordings. It borrows both. */
struct profile {
	const struct filter *filter;
	ARRAY(struct run) runs;
	bool matches_nothing; /* set by whoever has checked that no sample passes the filter */
	bool shows_stacks; /* or charges by them, so that notes on stacks matter */
	bool full_names, all_notes; /* in text for people */
	note_list notes; /* about this reading; they are printed with the recordings' own */
	const char *const
		*hidden_topics; /* of notes that are not to be printed; NULL-ended, or NULL */
};

void profile_add(struct profile *profile, const struct recording *recording);
void profile_free(struct profile *profile);
typedef struct profile profile_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(profile_t, profile_free)

static inline const struct recording *profile_recording(const struct profile *profile, unsigned n)
{
	return profile->runs.items[n].recording;
}

/* Found when first asked for; NULL if the samples are damaged. */
const struct benchmarks *run_benchmarks(struct run *run, GError **error);

/* "exact", "tagged", "corrected" or "raw". */
const char *profile_attribution(const struct profile *profile);

struct total {
	uint64_t count, weight;
};

static inline void total_add(struct total *sum, struct total more)
{
	sum->count += more.count;
	sum->weight += more.weight;
}

static inline bool total_is_empty(struct total total)
{
	return !total.count && !total.weight;
}

/* By weight. */
static inline double total_percent(struct total part, struct total whole)
{
	return whole.weight ? 100.0 * part.weight / whole.weight : 0;
}

/* One kind of weight: an event, in one recording or in all of them. */
struct column {
	const char *name;
	enum event_unit unit;
	enum event_kind kind;
	uint32_t recording; /* with `by_recording` */
	struct total total;
	uint32_t runs; /* the recordings that have it */
};

typedef ARRAY(struct column) column_list;

/* The position of a column, which is added if it is new. Names are compared by address. */
uint32_t columns_find(column_list *columns, struct column wanted);

/* Samples that are alike, as a view sees them. */
struct hit {
	struct sample sample; /* its stack, count and weight are the corrected ones */
	uint32_t event_type;
	uint32_t location; /* corrected; the point still has the raw one */
	uint32_t charged_scope, charged_function; /* read them with hit_scope and hit_function */
	uint32_t blame_flags;
	uint32_t state; /* of a thread's time: the event type running, blocked or runnable */
	uint32_t system_call; /* in the run's `system_calls`; see the filter's */
	uint32_t benchmark; /* a string: whose timed part it is in; see the filter's */
	bool shared; /* other instructions have a fair part of its point's samples */
};

/* The innermost scope of its location or, once it is charged, the one that pays. */
static inline uint32_t hit_scope(const struct recording *recording, const struct hit *hit)
{
	return hit->charged_scope ?: recording->names.places.items[hit->location].scope;
}

/* Likewise the real function, or the one that pays, which may be inlined into that. */
static inline uint32_t hit_function(const struct recording *recording, const struct hit *hit)
{
	const struct names *names = &recording->names;

	return hit->charged_function
		       ?: names->bodies.items[names->places.items[hit->location].body].function;
}

static inline struct total hit_total(const struct hit *hit)
{
	return (struct total){ .count = hit->sample.count, .weight = hit->sample.weight };
}

/* What a visitor looks at. Hits that differ in nothing else may come summed, which is quicker. */
enum grain {
	GRAIN_POINTS, /* the event type and the location */
	GRAIN_STACKS, /* and the stack */
	GRAIN_UNTIMED, /* all but the time */
	GRAIN_TIMED,
};

typedef void hit_visitor(void *context, const struct hit *hit);

/*
 * Gives `visit` each hit that passes the filter. Counts stay whole numbers and add up to the
 * recording's. A hit that has a state comes twice: the second time, its event type is
 * KIND_WALL_CLOCK's. Fails if the samples are damaged.
 */
bool run_visit(struct run *run, const struct filter *filter, enum grain grain, hit_visitor *visit,
	       void *context, GError **error);
