#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/hooks.h"
#include "cli/options/plan.h"
#include "cli/top_view.h"
#include "resolve/resolve.h"
#include "show/text/screen.h"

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
static bool watch(struct top_view *view, const char *path, int channel, uint64_t windows,
		  GError **error)
{
	struct pollfd news[] = { { channel, POLLIN }, { -1, POLLIN } };
	bool interactive = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO), alive = true;

	for (uint64_t seen = 0; alive && seen < windows;) {
		poll(news, G_N_ELEMENTS(news), -1);
		if (news[0].revents) {
			alive = take_window(view, path, channel, error);
			seen++;
		}
		if (news[1].revents && !top_view_press(view, screen_read_key()))
			break;
		/* Not before the first window, so that a refusal to start stays on the screen. */
		if (alive && interactive && news[1].fd < 0 && screen_begin())
			news[1].fd = STDIN_FILENO;
		alive = alive && top_view_draw(view, interactive, error);
	}
	screen_end();
	return alive;
}

static int show_live(struct plan *plan, struct top_view *view, uint64_t windows, GError **error)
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
		status = !watch(view, path, ends[0], windows, error);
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
	g_auto(top_view_t) view = { 0 };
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
	plan.system_wide = !plan.pids.count;
	plan.duration = plan.duration ?: 2 * SECOND;
	view.by_process = by_process;
	return show_live(&plan, &view, windows, error);
}

const struct command top_command = {
	.name = "top",
	.summary = "Show hotspots live, down to the annotated function",
	.example = "sudo sepctl top --by process",
	.run = run,
};
