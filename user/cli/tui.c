#include "cli/tui.h"

#include <poll.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/view.h"
#include "show/account.h"
#include "show/calls.h"
#include "show/labels.h"
#include "show/listing/listing.h"
#include "show/report.h"
#include "show/text/screen.h"

enum { PLAIN_ROWS = 20, SPARE_ROWS = 500, CONTEXT = 3 };

/* The first letter of each is its key on the keyboard. */
static const enum key first_keys[] = { KEY_FUNCTION, KEY_PROCESS, KEY_THREAD, KEY_MODULE };

bool tui_parse_key(const char *by, enum key *key, GError **error)
{
	const char *names[G_N_ELEMENTS(first_keys) + 1] = { 0 };
	int choice = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(first_keys); i++)
		names[i] = key_table[first_keys[i]].name;
	/* The screen has no table of threads by name alone. */
	by = g_strcmp0(by, "comm") ? by : "thread";
	if (by &&
	    !text_to_choice(key_name_from_perf(by), "the screen's --by", names, &choice, error))
		return false;
	*key = first_keys[choice];
	return true;
}

bool tui_is_possible(void)
{
	return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

void tui_forget(struct tui *tui)
{
	g_clear_pointer(&tui->lines, g_strfreev);
	for_each(row, &tui->rows)
		g_free(row->name);
	array_free(&tui->rows);
	tui->has_more_rows = false;
}

static void leave_all_but(struct tui *tui, unsigned count)
{
	while (tui->levels.count > count)
		g_free(tui->levels.items[--tui->levels.count].entered.name);
	tui_forget(tui);
}

void tui_free(struct tui *tui)
{
	leave_all_but(tui, 0);
	array_free(&tui->levels);
}

static void enter(struct tui *tui, enum tui_page page, struct tui_row row)
{
	array_push(&tui->levels, (struct tui_level){ page, { g_strdup(row.name), row.tid } });
	tui_forget(tui);
}

static struct tui_level *last_level(struct tui *tui)
{
	if (!tui->levels.count)
		enter(tui, tui->key == KEY_FUNCTION ? PAGE_FUNCTIONS : PAGE_GROUPS,
		      (struct tui_row){ 0 });
	return array_last(&tui->levels);
}

bool tui_shows_code(const struct tui *tui)
{
	return tui->levels.count && array_last(&tui->levels)->page > PAGE_FUNCTIONS;
}

static struct tui_row row_of(const struct groups *groups, uint32_t row, bool live)
{
	const struct dictionary *dictionary = &groups->dictionary;
	const struct value *value = groups_value(groups, row, 0);
	const char *file = pool_text(&dictionary->strings, value->distinction);
	GString *name = g_string_new(pool_text(&dictionary->strings, value->text));

	if (groups->grouping.keys[0] == KEY_FUNCTION && value->known) {
		g_string_append_printf(name, "@%s",
				       pool_text(&dictionary->strings,
						 dictionary->values.items[value->owner].text));
		/* A live table lacks the lines that the next page has, so namesakes open together.
		 */
		if (!live && *file)
			g_string_append_printf(name, "@%s:%u", file, (unsigned)value->number);
		else if (!live)
			g_string_append_printf(name, "#%x", (unsigned)value->number);
	}
	return (struct tui_row){ g_string_free(name, FALSE), value->number };
}

static bool print_table(struct tui *tui, unsigned most_rows, FILE *out, GError **error)
{
	struct grouping grouping = {
		.keys = { last_level(tui)->page == PAGE_GROUPS ? tui->key : KEY_FUNCTION },
		.key_count = 1,
		.offsets_as_names = true
	};
	g_auto(groups_t) groups;
	/* None: their remarks would follow the rows. */
	struct metric_table metrics = { 0 };

	if (!groups_init(&groups, tui->profile, &grouping, error))
		return false;
	tui->has_more_rows = groups.rows.count > most_rows;
	groups.rows.count = MIN(groups.rows.count, most_rows);
	for (uint32_t row = 0; row < groups.rows.count; row++)
		array_push(&tui->rows, row_of(&groups, row, tui->live));

	/* Missing lines matter only to the pages of code. */
	struct profile profile = *tui->profile;

	profile.hidden_topics =
		profile.hidden_topics ?: (const char *const[]){ "lines", "code", NULL };
	report_print_text(&(struct report){ .groups = &groups,
					    .profile = &profile,
					    .rows = groups.rows.count,
					    .on_screen = out != stdout,
					    .metrics = &metrics },
			  out);
	return true;
}

static bool print_code(const struct tui *tui, const struct tui_row *function, FILE *out,
		       GError **error)
{
	g_autoptr(annotator_t) annotator = annotator_new(tui->profile, error);
	g_autoptr(labels_t) titles = labels_new(tui->profile->full_names, true);
	struct listing listing = { .annotator = annotator,
				   .titles = titles,
				   .search = tui->search,
				   .views = VIEW_SOURCE | VIEW_INTERLEAVED,
				   .context = CONTEXT };
	g_autoptr(GString) text = g_string_new(NULL);

	if (!annotator)
		return false;

	g_autofree bool *marks = g_new0(bool, annotator->functions.count);

	annotator->shortens_names = !tui->profile->full_names;
	annotator_mark(annotator, function->name, marks);
	for_each(listed, &annotator->functions)
		if (marks[listed - annotator->functions.items])
			labels_add(titles, listed,
				   (struct full_name){ listed->label, listed->module, listed->file,
						       listed->line });
	for_each(listed, &annotator->functions) {
		g_auto(annotation_t) annotation = { 0 };

		if (!marks[listed - annotator->functions.items])
			continue;
		annotation_init(&annotation, annotator, listed);
		listing_text(&listing, &annotation, text);
	}
	fputs(text->len ? text->str : "This function has no samples here.\n", out);
	listing_free(&listing);
	return true;
}

static bool print_calls(const struct tui *tui, const struct tui_level *level, FILE *out,
			GError **error)
{
	struct call_view view = { .kind = level->page == PAGE_CALLERS ? VIEW_BOTTOM_UP
								      : VIEW_TOP_DOWN,
				  .function = level->entered.name,
				  .least_percent = 0.5 };
	struct demands demands = { .needed[CONTENT_STACKS] = "A call graph" };
	g_auto(stacks_t) stacks = { 0 };
	struct call_report report = { .profile = tui->profile, .view = &view, .stacks = &stacks };

	if (!demands_check(&demands, tui->profile, error) ||
	    !stacks_init(&stacks, tui->profile, &(struct stack_options){ 0 }, error) ||
	    !call_view_build(&view, &stacks, &report.sections, error))
		return false;
	calls_print(out, &report, FORMAT_TEXT);
	call_sections_free(&report.sections);
	return true;
}

static void print_notes(const struct tui *tui, FILE *out)
{
	struct profile profile = *tui->profile;

	profile.all_notes = true;

	g_auto(account_t) account = account_begin(&profile, out);

	account_print_head(&account);
	account_print_foot(&account);
}

static bool print_page(struct tui *tui, FILE *out, GError **error)
{
	const struct tui_level *level = last_level(tui);

	if (level->page <= PAGE_FUNCTIONS)
		return print_table(tui, 2 * level->cursor + SPARE_ROWS, out, error);
	if (level->page == PAGE_CODE)
		return print_code(tui, &level->entered, out, error);
	if (level->page != PAGE_NOTES)
		return print_calls(tui, level, out, error);
	print_notes(tui, out);
	return true;
}

/* The group that was entered, or NULL. */
static const struct tui_row *zoomed_row(const struct tui *tui)
{
	return tui->levels.count > 1 && tui->levels.items[1].page == PAGE_FUNCTIONS
		       ? &tui->levels.items[1].entered
		       : NULL;
}

/* A page that cannot be had says why, and the user can go back. */
static void make_lines(struct tui *tui)
{
	const struct filter *whole = tui->profile->filter;
	const struct tui_row *group = zoomed_row(tui);
	struct filter filter = *whole;
	g_autoptr(GError) error = NULL;
	g_autofree char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (group)
		filter.zoom =
			(struct zoom){ .process = tui->key == KEY_PROCESS ? group->name : NULL,
				       .thread = tui->key == KEY_THREAD ? group->name : NULL,
				       .module = tui->key == KEY_MODULE ? group->name : NULL,
				       .tid = group->tid };
	filter.fold_libraries = true;
	tui->profile->filter = &filter;
	if (!print_page(tui, out, &error))
		terminal_print_wrapped(out, STYLE_WARM, error->message);
	tui->profile->filter = whole;
	fclose(out);
	tui->lines = g_strsplit(g_strchomp(text), "\n", -1);
	tui->width = terminal_width();
}

static char *status_line(struct tui *tui)
{
	static const char *const keys[PAGE_NOTES + 1] = {
		[PAGE_GROUPS] = "Enter open  ",
		[PAGE_FUNCTIONS] = "Enter code  c callers  e callees  ",
	};
	const struct tui_row *group = zoomed_row(tui);

	return g_strconcat(
		group ? group->name : "", group ? " | " : "", keys[last_level(tui)->page] ?: "",
		tui->levels.count > 1 ? "Left back  " : "", "f/p/t/m by  n notes  q quit",
		tui->frozen ? "  Space: frozen"
		: tui->live ? "  Space freeze"
			    : "",
		NULL);
}

void tui_draw(struct tui *tui)
{
	struct tui_level *level = last_level(tui);
	unsigned height = screen_height() - 1;

	terminal_use(STDOUT_FILENO);
	if (tui->width != terminal_width() ||
	    (tui->has_more_rows && level->cursor + height > tui->rows.count))
		tui_forget(tui);
	if (!tui->lines)
		make_lines(tui);

	/* A table's rows scroll under its heading, and a text scrolls as a whole. */
	unsigned count = g_strv_length(tui->lines), rows = MIN(tui->rows.count, count);
	unsigned heading = rows ? count - rows : 0, kept = MIN(heading, height - 1);
	unsigned room = height - kept;
	g_autofree char **shown = g_new0(char *, height + 1);
	g_autofree char *status = status_line(tui);

	level->cursor = MIN(level->cursor, rows ? rows - 1 : count - MIN(count, height));
	level->first = rows ? CLAMP(level->first, level->cursor - MIN(level->cursor, room - 1),
				    level->cursor)
			    : level->cursor;
	for (unsigned line = 0; line < kept; line++)
		shown[line] = tui->lines[heading - kept + line];
	for (unsigned line = 0; line < room && heading + level->first + line < count; line++)
		shown[kept + line] = tui->lines[heading + level->first + line];
	screen_draw(shown, rows ? kept + level->cursor - level->first : UINT_MAX, status);
}

/* The page that a key opens on a row of this one; or the same page. */
static enum tui_page page_after(enum tui_page page, int key)
{
	if (page == PAGE_GROUPS)
		return key == KEY_ENTER ? PAGE_FUNCTIONS : page;
	return key == KEY_ENTER || key == 'a' ? PAGE_CODE
	       : key == 'c'		      ? PAGE_CALLERS
	       : key == 'e'		      ? PAGE_CALLEES
					      : page;
}

bool tui_press(struct tui *tui, int key)
{
	struct tui_level *level = last_level(tui);
	const struct tui_row *row =
		level->cursor < tui->rows.count ? &tui->rows.items[level->cursor] : NULL;

	if (key == KEY_UP || key == KEY_PAGE_UP)
		level->cursor -= MIN(level->cursor, key == KEY_UP ? 1 : screen_height() / 2);
	else if (key == KEY_DOWN || key == KEY_PAGE_DOWN)
		level->cursor += key == KEY_DOWN ? 1 : screen_height() / 2;
	else if (key == KEY_BACK && tui->levels.count > 1)
		leave_all_but(tui, tui->levels.count - 1);
	else if (key == ' ')
		tui->frozen = tui->live && !tui->frozen;
	else if (key == 'n' && level->page != PAGE_NOTES)
		enter(tui, PAGE_NOTES, (struct tui_row){ 0 });
	else if (row && (*row->name || level->page == PAGE_GROUPS) &&
		 page_after(level->page, key) != level->page)
		enter(tui, page_after(level->page, key), *row);
	for (size_t i = 0; i < G_N_ELEMENTS(first_keys); i++) {
		if (key == *key_table[first_keys[i]].name) {
			tui->key = first_keys[i];
			leave_all_but(tui, 0);
		}
	}
	return key != KEY_QUIT;
}

bool tui_print(struct tui *tui, GError **error)
{
	tui_forget(tui);
	if (!print_table(tui, PLAIN_ROWS, stdout, error))
		return false;
	putchar('\n');
	return !fflush(stdout) || fail_errno(error, "cannot write the output");
}

bool tui_browse(struct inputs *inputs, char *const *paths, enum key key, bool plain, GError **error)
{
	g_auto(tui_t) tui = { .profile = &inputs->profile, .search = &inputs->search, .key = key };
	struct pollfd keyboard = { STDIN_FILENO, POLLIN };

	demands_add_key(&inputs->demands, key);
	if (!inputs_open(inputs, paths, INPUTS_LINES | INPUTS_CODE, error))
		return false;
	view_set_idle_apart(&(struct view){ .format = FORMAT_TEXT }, inputs);
	if (plain || !tui_is_possible() || !screen_begin())
		return tui_print(&tui, error);
	/* A change of size interrupts the wait. */
	do
		tui_draw(&tui);
	while (poll(&keyboard, 1, -1) < 0 || tui_press(&tui, screen_read_key()));
	screen_end();
	return true;
}
