#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/command.h"
#include "cli/options/plan.h"
#include "cli/tui.h"
#include "show/text/screen.h"

struct request {
	enum key key;
	uint64_t windows;
	bool plain;
};

struct live_view {
	struct tui tui;
	struct recording *recording; /* the latest window */
	struct profile profile; /* of that */
	bool has_code; /* and lines */
};

static void read_window(struct live_view *view)
{
	static const char *const hidden[] = { "lines", "code", "names", NULL };
	static const struct filter everything;

	profile_free(&view->profile);
	view->profile = (struct profile){ .filter = &everything, .hidden_topics = hidden };
	profile_add(&view->profile, view->recording);
	tui_forget(&view->tui);
}

/* Takes the recording. */
static void show_window(struct live_view *view, struct recording *recording, bool has_code)
{
	if (view->tui.frozen) {
		recording_free(recording);
		return;
	}
	recording_free(view->recording);
	view->recording = recording;
	view->has_code = has_code;
	g_free(recording->path);
	recording->path = g_strdup("Live");
	read_window(view);
}

static bool draw(struct live_view *view, GError **error)
{
	/* For the windows that were taken before a function was entered. */
	if (tui_shows_code(&view->tui) && !view->has_code) {
		if (!resolve_recording(view->recording,
				       &(struct resolve_options){ .parts = RESOLVE_ALL }, error))
			return false;
		view->has_code = true;
		read_window(view);
	}
	tui_draw(&view->tui);
	return true;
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

static bool take_window(struct live_view *view, const char *path, int channel, GError **error)
{
	char byte;

	if (read(channel, &byte, 1) != 1)
		return false;

	struct recording *recording = recording_open(path, error);

	if (!recording)
		return false;
	show_window(view, recording, byte);
	unlink(path);
	byte = tui_shows_code(&view->tui);
	return send(channel, &byte, 1, MSG_NOSIGNAL) == 1;
}

/* False with no error if the collector ended, which has then said why. */
static bool watch(const struct request *request, const char *path, int channel, GError **error)
{
	struct live_view view = {
		.tui = { .profile = &view.profile, .key = request->key, .live = true }
	};
	struct pollfd news[] = { { channel, POLLIN }, { -1, POLLIN } };
	bool interactive = !request->plain && tui_is_possible(), alive = true;

	for (uint64_t seen = 0; alive && seen < request->windows;) {
		if (poll(news, G_N_ELEMENTS(news), -1) < 0 && news[1].fd < 0)
			continue;
		if (news[0].revents) {
			alive = take_window(&view, path, channel, error);
			seen++;
		}
		if (news[1].revents && !tui_press(&view.tui, screen_read_key()))
			break;
		/* Not before the first window, so that a refusal to start stays on the screen. */
		if (alive && interactive && news[1].fd < 0 && screen_begin())
			news[1].fd = STDIN_FILENO;
		alive = alive && (interactive ? draw(&view, error) : tui_print(&view.tui, error));
	}
	screen_end();
	tui_free(&view.tui);
	profile_free(&view.profile);
	recording_free(view.recording);
	return alive;
}

static int show_live(struct plan *plan, const struct request *request, GError **error)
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
		status = !watch(request, path, ends[0], error);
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
	g_auto(plan_t) plan = { 0 };
	g_auto(inputs_t) inputs = { 0 };
	struct request request = { .windows = UINT64_MAX };
	const char *by = NULL;
	const struct option_entry entries[] = {
		OPTION_TEXT("by", "KEY", &by, "Begin by: function, process, thread or module"),
		OPTION_NUMBER("count", &request.windows, 1, UINT32_MAX,
			      "End after this many updates", .letter = 'n'),
		OPTION_FLAG("stdio", &request.plain, "Print plain text, as in a pipe"),
		{ 0 },
	};
	g_autoptr(options_t) options = command_options(command, entries);

	plan_add_sampling_options(&plan, options);
	plan_add_live_options(&plan, options);
	if (!command_parse(options, &argc, &argv, error) || !tui_parse_key(by, &request.key, error))
		return ERROR_USAGE;
	if (argc > 1 && command_titled_option_given(options))
		return fail_usage(
			error,
			"--%s is for sampling live; to browse a recording with filters, use `sepctl report --tui`",
			command_titled_option_given(options));
	if (argc > 1)
		return !tui_browse(&inputs, argv + 1, request.key, request.plain, error);
	if (!plan_complete(&plan, error))
		return ERROR_USAGE;
	plan.system_wide |= !plan_has_targets(&plan);
	plan.keep_arguments = true; /* nothing outlasts the screen */
	plan.duration = plan.duration ?: 2 * SECOND;
	return show_live(&plan, &request, error);
}

const struct command top_command = {
	.name = "top",
	.arguments = "[FILE...]",
	.summary = "Browse hotspots down to the annotated function, live or in a recording",
	.example = "sudo sepctl top --by process",
	.run = run,
};
