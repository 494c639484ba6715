/* Text that came from a profiled program, and text that a user typed. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define ELLIPSIS "…"

/* Valid UTF-8 in which control and direction characters are spelled out. The caller frees it. */
char *text_printable(const char *text);

/* The terminal columns that printable text takes. */
unsigned text_width(const char *text);

/* Whether any bytes fit a pattern with `*` and `?`. */
bool text_matches(const char *pattern, const char *text);

/* The lists end with NULL. */
bool text_has_any_part(const char *text, const char *const *parts);
bool text_has_any_prefix(const char *text, const char *const *prefixes);

/* Splits at commas and line ends, trims spaces, and drops empty items. */
GStrv text_split_list(const char *text);

/* What follows `key` on the line that begins with it, or NULL. The caller frees it. */
char *text_line_value(const char *text, const char *key);

/* Collects names to be shown as "a, b, c and 2 more". A zeroed list is empty. */
typedef struct {
	GString *text;
	unsigned count;
} brief_list;

void brief_list_add(brief_list *list, const char *name);
/* The text, which the caller frees; or NULL if there are no names. Empties the list. */
char *brief_list_finish(brief_list *list);

/* A whole number, decimal or 0x, within bounds. `what` names it in the usage error. */
bool text_to_number(const char *text, const char *what, uint64_t low, uint64_t high,
		    uint64_t *value, GError **error);

/* "4096", "64k", "1.5M", "2GiB", in bytes. */
bool text_to_size(const char *text, const char *what, uint64_t *bytes, GError **error);

/* "1.5", "250ms", "2m", in nanoseconds; a bare number is seconds. */
bool text_to_duration(const char *text, const char *what, uint64_t *ns, GError **error);

/* "5", "0.5%", within bounds. */
bool text_to_percent(const char *text, const char *what, double low, double high, double *percent,
		     GError **error);
/* Which of the NULL-ended `choices` the text is, in any letter case. */
bool text_to_choice(const char *text, const char *what, const char *const *choices, int *choice,
		    GError **error);

/* "1,234,567", in a value that lasts to the end of the statement: text_count(n).text. */
struct short_text {
	char text[32];
};
struct short_text text_count(uint64_t count);
