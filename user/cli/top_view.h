/* What `top` shows: processes, then one's functions, then one of those annotated. */
#pragma once

#include "store/recording.h"

struct top_view {
	struct recording *recording; /* the latest window */
	bool has_code; /* and lines */
	bool by_process, frozen;
	char *process, *function; /* what has been entered, or NULL */
	unsigned cursor; /* the chosen row, or the annotation's first line */
	char *chosen; /* that row's name, as last drawn */
};

/* Takes the recording. */
void top_view_show(struct top_view *view, struct recording *recording, bool has_code);
/* Takes a key of show/text/screen.h. False if it means "quit". */
bool top_view_press(struct top_view *view, int key);
/* On the screen, or else as plain text. */
bool top_view_draw(struct top_view *view, bool on_screen, GError **error);

void top_view_free(struct top_view *view);
typedef struct top_view top_view_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(top_view_t, top_view_free)
