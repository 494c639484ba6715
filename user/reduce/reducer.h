/* Turns the records of all sources into the rows and samples of a recording. */
#pragma once

#include "reduce/record.h"
#include "store/recording.h"
#include "system/cpus.h"

struct reducer;

/*
 * `live` says that the records come from this machine as they happen, so that the files they name
 * can be opened at once. `origin` is the time at which the recording begins.
 */
struct reducer *reducer_new(struct recording *recording, uint64_t origin, bool live);
void reducer_free(struct reducer *reducer);
/* Moves that beginning, before any sample is processed, and says what the wall clock read then. */
void reducer_begin_at(struct reducer *reducer, uint64_t origin, uint64_t wall_clock);

/* For records from another time: where else their files may be. */
struct search_paths;
void reducer_search(struct reducer *reducer, const struct search_paths *search);

/*
 * Keeps only the samples of the processes given here, and of their descendants. A launched
 * command is followed `from_exec`, since until then it is still sepctl.
 */
void reducer_follow(struct reducer *reducer, uint32_t pid, bool from_exec);

/*
 * Of those, keeps only the threads that this chooses. It is asked about the present, again for any
 * record that is newer than its last answer, and the time between two that differ is left out. For
 * a thread that has gone it leaves *chosen as it is, and returns whether that can be relied on.
 */
typedef bool thread_chooser(void *context, uint32_t pid, uint32_t tid, bool *chosen);
void reducer_choose_threads(struct reducer *reducer, thread_chooser *choose, void *context);
/* The samples that were left out for such doubts. */
uint64_t reducer_doubted(const struct reducer *reducer);

/* Lets processes' titles have any words, and not just those of known roles. */
void reducer_keep_arguments(struct reducer *reducer);

/*
 * Gives one observer, in time order and once they have been applied, the forks, execs, exits and
 * mappings of followed programs, and the samples of those that have run JIT code. NULL ends it.
 */
struct program;
typedef void reducer_observer(void *context, const struct record *record, struct program *program);
void reducer_observe(struct reducer *reducer, reducer_observer *observe, void *context);

/* Samples keep up to this many branch records, as paths. At first they keep none. */
void reducer_keep_paths(struct reducer *reducer, unsigned depth);

/* Takes a copy. Records may come in any order. */
void reducer_add(struct reducer *reducer, const struct record *record);

/*
 * Spares a source's samples that copy. The next flush calls `feed` ahead of each record that it
 * processes, to give reducer_take the samples from before that time, and calls `finish` at its end.
 * Samples that are still to come may wait where they are, unless it is to give reducer_add `all`.
 * Samples of different CPUs may be some milliseconds out of order.
 */
struct feeder {
	void (*feed)(struct feeder *feeder, uint64_t before);
	void (*finish)(struct feeder *feeder, bool all);
};
void reducer_offer(struct reducer *reducer, struct feeder *feeder);
void reducer_take(struct reducer *reducer, const struct record *sample);

/* New code is slow to unwind. This is called now and then in a long flush, and may add records. */
void reducer_on_delay(struct reducer *reducer, void (*relieve)(void *context), void *context);

/* In place of a flush: copies what was offered, and processes nothing. */
void reducer_defer(struct reducer *reducer);
/* Processes, in time order, what was added with a time up to `horizon`. */
void reducer_flush(struct reducer *reducer, uint64_t horizon);

/* Adds the event types of time on and off the CPU. Call before adding any record of a wait. */
void reducer_expect_waits(struct reducer *reducer, bool with_wakes);
/* The most bytes of stack that unwinding a wait has needed since the last call. */
uint32_t reducer_take_wait_depth(struct reducer *reducer);
/* Calls `look` for each thread in a wait that has no stack, once a wait. */
void reducer_list_unseen_waits(struct reducer *reducer,
			       void (*look)(struct reducer *reducer, uint32_t pid, uint32_t tid));

/* Its part of a roller's visit_rows: see store/roll.h. */
struct roll;
void reducer_visit_rows(struct reducer *reducer, const struct roll *roll);

/* The samples that were kept so far. */
uint64_t reducer_kept(const struct reducer *reducer);

/* Gives the CPUs on which samples of programs were kept since the last call. */
void reducer_take_busy_cpus(struct reducer *reducer, struct cpus *busy);

struct timed {
	uint64_t kept, before_exec; /* sums of weights; before its exec, a command is sepctl */
	uint64_t after_exit; /* the part of `kept` that came after its thread's exit record */
	uint64_t ended_threads;
};

/* Has the samples of one event type added up, for the processes that are followed. */
void reducer_time(struct reducer *reducer, uint32_t event_type);
struct timed reducer_timed(const struct reducer *reducer);

/* Whether the records processed so far show this process to be followed. It may have ended. */
bool reducer_follows(struct reducer *reducer, uint32_t pid);
/* Visits the processes that are followed, as far as the records have been processed. */
typedef void process_visitor(void *context, uint32_t pid, bool has_exited);
void reducer_list_followed(const struct reducer *reducer, process_visitor *visit, void *context);

/*
 * The files that were opened as they were mapped: a descriptor for each row of `modules`, or -1.
 * They remain the reducer's.
 */
int reducer_module_file(const struct reducer *reducer, uint32_t module);
/* All of them, in an array that the caller frees. */
int *reducer_module_files(const struct reducer *reducer);
