/*
 * A recording: its tables, held in memory, and its samples, which stay in the file. The format is
 * described in docs/format.md. Every reference between rows has been checked when a file opens.
 * Nothing here changes a recording, so any number of threads may read one; see store/writer.h.
 */
#pragma once

#include "base/error.h"
#include "base/pool.h"
#include "base/table.h"
#include "store/run_info.h"
#include "store/side_file.h"
#include "store/tables.h"

/* The readers are compiled with this as const, so that none can change a row. */
#ifndef SEALED
#define SEALED
#endif

struct names {
	TABLE(SEALED struct function) functions;
	TABLE(SEALED struct scope) scopes;
	ARRAY(SEALED struct body) bodies;
	ARRAY(SEALED struct place) places;
	ARRAY(SEALED struct blame) blames;
	ARRAY(SEALED struct source_file) source_files;
	ARRAY(SEALED struct line) lines;
	ARRAY(SEALED struct label) labels;
	ARRAY(SEALED uint8_t) code;
	ARRAY(SEALED struct branch_count) branch_counts;
	ARRAY(SEALED struct range_count) range_counts;
	ARRAY(SEALED struct timer_state) timer_states;
};

/* Empty names: each table has only its row 0. Their texts are numbers in their holder's pool. */
void names_init(struct names *names);
void names_free(struct names *names);

struct recording {
	char *path;
	struct pool strings;
	TABLE(SEALED struct event_type) event_types;
	TABLE(SEALED struct process) processes;
	TABLE(SEALED struct thread) threads;
	TABLE(SEALED struct module) modules;
	TABLE(SEALED struct location) locations;
	TABLE(SEALED struct call) calls;
	TABLE(SEALED struct point) points;
	TABLE(SEALED struct detail) details;
	TABLE(SEALED struct time_series) series;
	ARRAY(SEALED struct timed_value) values;
	TABLE(SEALED struct interpreted_frame) interpreted_frames;
	TABLE(SEALED struct replaced_code) replaced_code;
	TABLE(SEALED struct taken_branch) branches;
	ARRAY(SEALED struct branch_step) steps;
	ARRAY(SEALED struct branch_path) paths;
	ARRAY(SEALED struct measurement) measurements;
	struct names names;

	struct run_info info;
	bool named; /* `names` covers every location */

	side_file_list side_files;
	bool has_side_files; /* a collector has gathered them, so there are no others */

	struct storage *storage;
};

void recording_free(struct recording *recording);
typedef struct recording recording_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(recording_t, recording_free)

/* Opens a file. A damaged one gives its whole chunks, with a note, and info.incomplete. */
struct recording *recording_open(const char *path, GError **error);
/* The same but quicker, as if a named one had no paths, and no function's bytes or lines. */
struct recording *recording_open_without_code(const char *path, GError **error);

typedef void sample_visitor(void *context, const struct sample *samples, size_t count);

/* Every sample, in batches. Batches are in time order; within one, each CPU's samples are. */
bool recording_scan(const struct recording *recording, sample_visitor *visit, void *context,
		    GError **error);
/* The same without times, which is far quicker: samples that are alike may come summed. */
bool recording_scan_totals(const struct recording *recording, sample_visitor *visit, void *context,
			   GError **error);

struct point_sum {
	uint64_t count, weight;
};

/* One for each point, which the caller frees; or NULL. */
struct point_sum *recording_point_sums(const struct recording *recording, GError **error);

/* Whether any process was found to run other code than its file's at this location. */
bool recording_is_replaced(const struct recording *recording, const struct location *location);

static inline const char *recording_text(const struct recording *recording, uint32_t string)
{
	return pool_text(&recording->strings, string);
}

/*
 * Call counts are samples of a KIND_CALLS event type. The point is the function's entry, the stack
 * is the one call that led there, and the weight is the number of calls.
 */

/* The event types' names. */
#define EXACT_CALLS "calls"
#define ESTIMATED_CALLS "estimated calls"

/* Whether samples of the event of this name, given branch records, can estimate calls. */
bool counts_all_branches(const char *event);
