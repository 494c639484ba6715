/* The recordings that a reading command works on, and the options that all such commands take. */
#pragma once

#include "cli/command.h"
#include "cli/demands.h"
#include "resolve/resolve.h"

struct inputs {
	struct filter filter;
	struct search_paths search;
	struct demands demands; /* of the command's own options; inputs_open adds the filter's */
	const char *output; /* the file that the command will write, or NULL */
	bool arguments;
	ARRAY(struct recording *) recordings;
	struct profile profile; /* of those */
};

/* Adds the options that say where else to look for binaries and sources. */
void search_paths_add_options(struct search_paths *search, struct options *options);
void search_paths_free(struct search_paths *search);

/* An option's `take`, for a list of patterns that it adds to. */
bool take_patterns(const char *option, const char *text, void *data, GError **error);

/* Adds the filters, --raw and the search paths to a parser, which then fills `inputs`. */
void inputs_add_options(struct inputs *inputs, struct options *options);
/* The same and --arguments, for a command whose output is INPUTS_SHARED. */
void inputs_add_sharing_options(struct inputs *inputs, struct options *options);
/* What can be checked of the options before there is a recording. inputs_open does so too. */
bool inputs_complete(struct inputs *inputs, unsigned needs, GError **error);

/* What a command does with its recordings. */
enum {
	INPUTS_TIMED = 1 << 0, /* it shows each sample's time */
	INPUTS_LINES =
		1 << 1, /* it shows lines or inlined frames, so notes on missing ones matter */
	INPUTS_CODE = 1 << 2, /* it shows instructions */
	INPUTS_FUNCTIONS_CHOOSE = 1 << 3, /* --function chooses what is shown, not samples */
	INPUTS_SHARED = 1 << 4, /* commands lose their arguments, unless --arguments is given */
	INPUTS_FLAT = 1 << 5, /* it needs no stacks, unless a key or a filter does */
	INPUTS_OWN_CODE = 1 << 6, /* it tells own code apart, even without --charge-to */
};

/*
 * Opens and appends the NULL-ended files, or the newest rNNN.sep if there are none. A perf.data
 * or an unfinished recording is named on the spot. Fails if they lack what
 * the options need, or if one of them is also the output.
 */
bool inputs_open(struct inputs *inputs, char *const *paths, unsigned needs, GError **error);

/* A copy of the paths, or if there are none the newest rNNN.sep, or else perf.data. */
GStrv inputs_or_newest(char *const *paths, GError **error);

/* The text of the note that inputs_open added on a topic, "filter" or "options"; or NULL. */
const char *inputs_note(const struct inputs *inputs, const char *topic);

/* Takes a recording that is already open. */
void inputs_add(struct inputs *inputs, struct recording *recording, unsigned needs);

void inputs_free(struct inputs *inputs);
typedef struct inputs inputs_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(inputs_t, inputs_free)
