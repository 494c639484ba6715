/* The recordings that a reading command works on, and the options that all such commands take. */
#pragma once

#include "analyse/hits.h"
#include "cli/search_options.h"

struct inputs {
	struct filter filter;
	struct search_paths search;
	ARRAY(struct recording *) recordings;
};

/* Adds the filters, --raw and the search paths to a parser, which then fills `inputs`. */
void inputs_add_options(struct inputs *inputs, GOptionContext *options);

/* What else a command needs, or does without, beside the RESOLVE_ parts. */
enum {
	INPUTS_TIMED = 1 << 16, /* each sample's time */
	INPUTS_NO_STACKS = 1 << 17,
	INPUTS_NO_THREADS = 1 << 18,
	INPUTS_NO_ADDRESSES = 1 << 19,
};

/*
 * Opens and appends the NULL-ended files, or the newest rNNN.sep if there are none. A perf.data
 * or an unfinished recording is named on the spot, as far as `needs` asks.
 */
bool inputs_open(struct inputs *inputs, char *const *paths, unsigned needs, GError **error);

/* A copy of the paths, or the newest rNNN.sep if there are none. */
GStrv inputs_or_newest(char *const *paths, GError **error);

/* Takes a recording that is already open. */
void inputs_add(struct inputs *inputs, struct recording *recording, unsigned needs);

void inputs_free(struct inputs *inputs);
typedef struct inputs inputs_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(inputs_t, inputs_free)
