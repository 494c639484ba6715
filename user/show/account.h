/* How recordings account for themselves: source, attribution, and what was lost or left out. */
#pragma once

#include <stdio.h>

#include "show/notes.h"
#include "show/text/terminal.h"

/* The text around a table: a few lines above it, and whatever else there is to say beneath. */
struct account {
	const struct profile *profile;
	FILE *out;
	bool markdown;
	bool no_gap; /* what follows the head begins with a blank line of its own */
	unsigned lines_left; /* above the table; take one off for a heading of your own */
	ranked_notes notes; /* those that are still to be printed */
	GPtrArray *facts; /* likewise */
};

struct account account_begin(const struct profile *profile, FILE *out);
void account_free(struct account *account);
typedef struct account account_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(account_t, account_free)

/* Such as a total. The first ones stand above the table, as far as there is room. */
void account_add_fact(struct account *account, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* A title and the source, and then the next. */
void account_print_head(struct account *account);
/* For another head: a line of it, followed by `code`, which loses its middle to fit. */
void account_print_line(struct account *account, const char *text, const char *code);
/* Facts and warnings, and a blank line if there is room. */
void account_finish_head(struct account *account);
/* The other facts and the notes, after the table. */
void account_print_foot(struct account *account);

/* "Source: timer, corrected for skid". The caller frees it. */
char *account_source(const struct profile *profile);

/* The notes alone, on standard error: for formats that have no place for them. */
void account_say_notes(const struct profile *profile);
/* An object with source, attribution, complete, lost, notes and the like. */
json_t *account_json(const struct profile *profile);
