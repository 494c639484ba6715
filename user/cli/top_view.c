#include "cli/top_view.h"

#include "resolve/resolve.h"
#include "show/listing/listing.h"
#include "show/report.h"
#include "show/text/screen.h"
#include "show/text/terminal.h"

enum { PLAIN_ROWS = 20, CONTEXT = 3 };

void top_view_show(struct top_view *view, struct recording *recording, bool has_code)
{
	if (view->frozen) {
		recording_free(recording);
		return;
	}
	recording_free(view->recording);
	view->recording = recording;
	view->has_code = has_code;
	g_free(recording->path);
	recording->path = g_strdup("Live");
}

static void go_to(struct top_view *view, char **level, const char *name)
{
	g_free(*level);
	*level = g_strdup(name);
	view->cursor = 0;
}

bool top_view_press(struct top_view *view, int key)
{
	char **next = view->by_process && !view->process ? &view->process : &view->function;

	if (key == KEY_UP || key == KEY_PAGE_UP) {
		view->cursor -= MIN(view->cursor, key == KEY_UP ? 1 : screen_height() / 2);
	} else if (key == KEY_DOWN || key == KEY_PAGE_DOWN) {
		view->cursor += key == KEY_DOWN ? 1 : screen_height() / 2;
	} else if (key == KEY_ENTER && !view->function && view->chosen) {
		go_to(view, next, view->chosen);
	} else if (key == KEY_BACK) {
		go_to(view, view->function ? &view->function : &view->process, NULL);
	} else if (key == 'p' || key == 'f') {
		view->by_process = key == 'p';
		go_to(view, &view->process, NULL);
		go_to(view, &view->function, NULL);
	} else if (key == ' ') {
		view->frozen = !view->frozen;
	}
	return key != KEY_QUIT;
}

/* *rows is the most to print, and becomes the number that the text ends with. */
static bool print_table(struct top_view *view, const struct profile *profile, unsigned *rows,
			FILE *out, GError **error)
{
	struct grouping grouping = { .keys = { view->by_process && !view->process ? KEY_PROCESS
										  : KEY_FUNCTION },
				     .key_count = 1,
				     .offsets_as_names = true };
	g_auto(groups_t) groups;
	/* None: their remarks would follow the rows. */
	struct metric_table metrics = { 0 };

	if (!groups_init(&groups, profile, &grouping, error))
		return false;
	*rows = groups.rows.count = MIN(groups.rows.count, *rows);
	view->cursor = MIN(view->cursor, MAX(groups.rows.count, 1) - 1);
	g_clear_pointer(&view->chosen, g_free);
	if (groups.rows.count && groups_value(&groups, view->cursor, 0)->text)
		view->chosen = g_strdup(pool_text(&groups.dictionary.strings,
						  groups_value(&groups, view->cursor, 0)->text));
	report_print_text(&(struct report){ .groups = &groups,
					    .profile = profile,
					    .rows = groups.rows.count,
					    .metrics = &metrics },
			  out);
	return true;
}

static bool print_annotation(const struct top_view *view, const struct profile *profile, FILE *out,
			     GError **error)
{
	g_autoptr(annotator_t) annotator = annotator_new(profile, error);
	struct listing listing = { .annotator = annotator,
				   .views = VIEW_SOURCE | VIEW_INTERLEAVED,
				   .context = CONTEXT };
	g_autoptr(GString) text = g_string_new(NULL);

	if (!annotator)
		return false;
	for (uint32_t i = 0; !text->len && i < annotator->functions.count; i++) {
		g_auto(annotation_t) annotation = { 0 };

		if (strcmp(annotator->functions.items[i].label, view->function))
			continue;
		annotation_init(&annotation, annotator, &annotator->functions.items[i]);
		listing_text(&listing, &annotation, text);
	}
	fputs(text->len ? text->str : "This function had no samples in the last interval.\n", out);
	listing_free(&listing);
	return true;
}

static bool draw_screen(struct top_view *view, const struct profile *profile, GError **error)
{
	enum { HEADING_LINES = 9 };
	unsigned height = screen_height();
	unsigned rows = view->function ? 0 : MAX(height, HEADING_LINES + 1) - HEADING_LINES;
	g_autofree char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	terminal_use(fileno(stdout));

	bool printed = view->function ? print_annotation(view, profile, out, error)
				      : print_table(view, profile, &rows, out, error);

	fclose(out);
	if (!printed)
		return false;

	g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
	unsigned count = g_strv_length(lines);
	g_autofree char *status = g_strdup_printf(
		"%s%s%s%s   Enter: open  Left: back  p/f: processes, functions  Space: %s  q: quit",
		view->process ?: "all", view->function ? " > " : "", view->function ?: "",
		view->frozen ? " (frozen)" : "", view->frozen ? "go on" : "freeze");

	if (view->function)
		view->cursor = MIN(view->cursor, count - MIN(count, height - 1));
	screen_draw(lines + (view->function ? view->cursor : 0),
		    rows ? count - rows + view->cursor : UINT_MAX, status);
	return true;
}

bool top_view_draw(struct top_view *view, bool on_screen, GError **error)
{
	static const char *const hidden[] = { "lines", "code", "names", NULL };
	char *process[] = { view->process, NULL };
	struct filter filter = { .processes = view->process ? process : NULL };
	g_auto(profile_t) profile = { .filter = &filter, .hidden_topics = hidden };
	unsigned rows = PLAIN_ROWS;

	if (!view->recording)
		return true;
	/* For the windows that were taken before a function was entered. */
	if (view->function && !view->has_code &&
	    !resolve_recording(view->recording, &(struct resolve_options){ .parts = RESOLVE_ALL },
			       error))
		return false;
	view->has_code |= view->function != NULL;
	profile_add(&profile, view->recording);
	if (on_screen)
		return draw_screen(view, &profile, error);
	if (!print_table(view, &profile, &rows, stdout, error))
		return false;
	putchar('\n');
	return !fflush(stdout) || fail_errno(error, "cannot write the output");
}

void top_view_free(struct top_view *view)
{
	recording_free(view->recording);
	g_free(view->process);
	g_free(view->function);
	g_free(view->chosen);
}
