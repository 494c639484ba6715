/* The table of hotspots, as `report`, `record` and `stop` all print it. */
#pragma once

#include "cli/command.h"
#include "analyse/group.h"
#include "cli/inputs.h"
#include "show/text/format.h"

struct view {
	/* As typed. */
	const char *by, *limit_text, *format_name;
	bool flat;

	/* Set by view_complete, but for --by-count. */
	struct grouping grouping;
	struct demands demands;
	enum format format;
	uint64_t limit; /* 0 for all rows */
};

/* --by, --limit, --flat and --format. */
void view_add_options(struct view *view, struct options *options);
/* After parsing. Unless a limit is given, text has `text_limit` rows, and other formats all. */
bool view_complete(struct view *view, unsigned text_limit, GError **error);
/* Its INPUTS_ bits. */
unsigned view_needs(const struct view *view);

/* Leaves the waits of idle threads out of text, unless --idle says otherwise, and notes that. */
void view_set_idle_apart(const struct view *view, struct inputs *inputs);

/* A key that the recordings cannot serve gets a note, since after a run it is too late to refuse.
 */
bool view_print(const struct view *view, struct inputs *inputs, FILE *out, GError **error);

/* How many hotspots `record` and `stop` print. */
enum { SUMMARY_ROWS = 15 };
