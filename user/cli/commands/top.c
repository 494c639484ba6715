#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/options/plan.h"
#include "resolve/resolve.h"
#include "show/listing/listing.h"
#include "show/report.h"
#include "show/text/screen.h"
#include "show/text/terminal.h"

enum { PLAIN_ROWS = 20, CONTEXT = 3 };

/* What is shown: processes, then one's functions, then one of those annotated. */
struct top_view {
	struct recording *recording; /* the latest window */
	bool has_code; /* and lines */
	bool by_process, frozen;
	char *process, *function; /* what has been entered, or NULL */
	unsigned cursor; /* the chosen row, or the annotation's first line */
	char *chosen; /* that row's name, as last drawn */
};

/* Takes the recording. */
static void top_view_show(struct top_view *view, struct recording *recording, bool has_code)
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

/* False if the key means "quit". */
static bool top_view_press(struct top_view *view, int key)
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
					    .on_screen = out != stdout,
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
	enum { HEADING_LINES = 6 };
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

static bool top_view_draw(struct top_view *view, bool on_screen, GError **error)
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

/* Lines and code are most of the cost of naming, and only an annotation shows them. */
static bool name_window(void *annotating, struct recording *recording, const int *module_files,
			GError **error)
{
	struct resolve_options options = { .parts = RESOLVE_SKID, .module_files = module_files };

	return *(const char *)annotating ? name_collected(NULL, recording, module_files, error)
					 : resolve_recording(recording, &options, error);
}

/*
 * A child takes one short collection after another, and names each while sampling is off, so that
 * its own work stays out of the picture. It sends a byte for each, and waits for one back, which
 * says whether a function is being annotated.
 */
static int collect_windows(struct plan *plan, int channel, GError **error)
{
	char byte = 0;
	struct collector_hooks hooks = { .name = name_window,
					 .context = &byte,
					 .disposable = true };
	struct outcome outcome = { 0 };
	g_autofree char *session = g_uuid_string_random();

	/* `sepctl stop` and its kin are meant for a real recording. */
	setenv("SEP_SESSION", session, true);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	while (!outcome.interrupted && collector_run(plan, &hooks, &outcome, error)) {
		recording_free(outcome.recording);
		if (send(channel, &byte, 1, MSG_NOSIGNAL) != 1 || read(channel, &byte, 1) != 1)
			break;
	}
	return 0;
}

static bool take_window(struct top_view *view, const char *path, int channel, GError **error)
{
	char byte;

	if (read(channel, &byte, 1) != 1)
		return false;

	struct recording *recording = recording_open(path, error);

	if (!recording)
		return false;
	top_view_show(view, recording, byte);
	unlink(path);
	byte = !!view->function;
	return send(channel, &byte, 1, MSG_NOSIGNAL) == 1;
}

/* False with no error if the collector ended, which has then said why. */
static bool watch(bool by_process, const char *path, int channel, uint64_t windows, GError **error)
{
	struct top_view view = { .by_process = by_process };
	struct pollfd news[] = { { channel, POLLIN }, { -1, POLLIN } };
	bool interactive = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO), alive = true;

	for (uint64_t seen = 0; alive && seen < windows;) {
		poll(news, G_N_ELEMENTS(news), -1);
		if (news[0].revents) {
			alive = take_window(&view, path, channel, error);
			seen++;
		}
		if (news[1].revents && !top_view_press(&view, screen_read_key()))
			break;
		/* Not before the first window, so that a refusal to start stays on the screen. */
		if (alive && interactive && news[1].fd < 0 && screen_begin())
			news[1].fd = STDIN_FILENO;
		alive = alive && top_view_draw(&view, interactive, error);
	}
	screen_end();
	recording_free(view.recording);
	g_free(view.process);
	g_free(view.function);
	g_free(view.chosen);
	return alive;
}

static int show_live(struct plan *plan, bool by_process, uint64_t windows, GError **error)
{
	g_autofree char *directory = g_dir_make_tmp("sepctl-top-XXXXXX", error);
	int ends[2];

	if (!directory)
		return ERROR_FAILED;

	g_autofree char *path = g_build_filename(directory, "live", NULL);
	pid_t collector = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();
	int status = collector < 0 ? fail_errno(error, "cannot start the collector") : 0;

	plan->output = path;
	if (collector >= 0)
		close(ends[!!collector]);
	if (collector == 0) {
		status = collect_windows(plan, ends[1], error);
		/* It tidies up too, in case the screen's process was killed. */
	} else if (collector > 0) {
		if (isatty(STDERR_FILENO))
			say("sampling...");
		status = !watch(by_process, path, ends[0], windows, error);
		close(ends[0]);
		kill(collector, SIGTERM);
		waitpid(collector, NULL, 0);
	}
	unlink(path);
	rmdir(directory);
	return status;
}

static int run(const struct command *command, int argc, char **argv, GError **error)
{
	static const char *const groupings[] = { "function", "process", NULL };
	g_auto(plan_t) plan = { 0 };
	const char *by = NULL, *count = NULL;
	const struct option_entry entries[] = {
		OPTION_TEXT("by", "KEY", &by, "Begin by function or by process"),
		OPTION_TEXT("count", "N", &count, "End after this many updates", .letter = 'n'),
		{ 0 },
	};
	g_autoptr(options_t) options = command_options(command, entries);
	uint64_t windows = UINT64_MAX;
	int by_process = 0;

	plan_add_sampling_options(&plan, options);
	plan_add_live_options(&plan, options);
	if (!command_parse(options, &argc, &argv, error) || !command_no_arguments(argv, error) ||
	    !plan_complete(&plan, error) ||
	    (by && !text_to_choice(by, "--by", groupings, &by_process, error)) ||
	    (count && !text_to_number(count, "--count", 1, UINT32_MAX, &windows, error)))
		return ERROR_USAGE;
	plan.system_wide |= !plan_has_targets(&plan);
	plan.duration = plan.duration ?: 2 * SECOND;
	return show_live(&plan, by_process, windows, error);
}

const struct command top_command = {
	.name = "top",
	.summary = "Show hotspots live, down to the annotated function",
	.example = "sudo sepctl top --by process",
	.run = run,
};
