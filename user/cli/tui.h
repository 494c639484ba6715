/* The screen of `top` and `report --tui`: groups, then one's functions, then one's code or callers.
 */
#pragma once

#include "cli/inputs.h"

/* What is on the screen. Each page but the first was entered from the one before. */
enum tui_page { PAGE_GROUPS, PAGE_FUNCTIONS, PAGE_CODE, PAGE_CALLERS, PAGE_CALLEES, PAGE_NOTES };

/* A row, by what still identifies it in the next window of a live view. */
struct tui_row {
	char *name; /* a function's is as --function takes it, with all that tells it from others */
	uint32_t tid;
};

struct tui_level {
	enum tui_page page;
	struct tui_row entered;
	unsigned cursor, first; /* the chosen row, and the first on the screen */
};

struct tui {
	/* Fill these in. */
	struct profile *profile; /* after changing it, call tui_forget */
	const struct search_paths *search;
	enum key key; /* of the first page */
	bool live;

	bool frozen;
	ARRAY(struct tui_level) levels;
	/* The last page, as text. It is kept, since a large recording takes long to group. */
	GStrv lines;
	unsigned width;
	ARRAY(struct tui_row) rows; /* of a table; the text ends with them */
	bool has_more_rows;
};

/* Parses a --by for the first page. NULL is by function. */
bool tui_parse_key(const char *by, enum key *key, GError **error);
/* Whether standard input and output are a terminal. */
bool tui_is_possible(void);

/* Whether the page needs lines and code. */
bool tui_shows_code(const struct tui *tui);
void tui_forget(struct tui *tui);
void tui_draw(struct tui *tui);
/* Takes one of screen_read_key's. False if it means "quit". */
bool tui_press(struct tui *tui, int key);
/* Prints the top of the first page, as plain text. */
bool tui_print(struct tui *tui, GError **error);

void tui_free(struct tui *tui);
typedef struct tui tui_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(tui_t, tui_free)

/* Opens recordings, and browses them until the user quits; or without a terminal, prints. */
bool tui_browse(struct inputs *inputs, char *const *paths, enum key key, bool plain,
		GError **error);
