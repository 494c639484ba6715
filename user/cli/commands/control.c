/* The commands that talk to a running collector, or get what one has left on a host. */
#include <unistd.h>

#include "cli/command.h"
#include "cli/view.h"
#include "collector/control.h"
#include "remote/hosts.h"

static bool fail_none_running(GError **error)
{
	return fail(error, "no collection is running%s; begin one with `sepctl start`",
		    geteuid() ? " as this user (one begun with sudo needs sudo here too)" : "");
}

static int send_verb(const struct command *command, int argc, char **argv, GError **error)
{
	enum control_verb verb = command == &pause_command    ? CONTROL_PAUSE
				 : command == &resume_command ? CONTROL_RESUME
				 : command == &mark_command   ? CONTROL_MARK
							      : CONTROL_STATUS;
	g_autoptr(options_t) options = command_options(command, NULL);
	g_auto(hosts_t) hosts = { 0 };
	bool absent;

	if (!command_parse_with_hosts(options, &hosts, &argc, &argv, error) ||
	    (verb != CONTROL_MARK && !command_no_arguments(argv, error)))
		return ERROR_FAILED;

	if (hosts.names)
		return hosts_pass_on(&hosts, error);

	g_autofree char *text = g_strstrip(g_strjoinv(" ", argv + 1));

	if (verb == CONTROL_MARK && argc == 1)
		return fail_usage(error, "mark needs a text; an empty one ends the marked range");
	if (strlen(text) > MOST_MARK_BYTES)
		return fail_usage(error, "a mark can have at most %d bytes", MOST_MARK_BYTES);

	g_autofree char *reply = control_call(verb, text, &absent, error);
	g_autofree char *safe = text_printable(reply ?: "");

	if (absent)
		return fail_none_running(error);
	if (*safe)
		puts(safe);
	return 0;
}

static int stop_hosts(const struct hosts *hosts, const struct view *view, struct inputs *inputs,
		      GError **error)
{
	g_autoptr(GPtrArray) paths = g_ptr_array_new_null_terminated(0, g_free, TRUE);
	int status = hosts_stop(hosts, &inputs->search, paths, error);

	if (paths->len && inputs_open(inputs, (char **)paths->pdata, view_needs(view), error))
		view_print(view, inputs, stdout, error);
	return status;
}

static int run_stop(const struct command *command, int argc, char **argv, GError **error)
{
	g_auto(inputs_t) inputs = { 0 };
	struct view view = { 0 };
	g_autoptr(options_t) options = command_options(command, NULL);
	g_auto(hosts_t) hosts = { 0 };
	bool absent;

	view_add_options(&view, options);
	search_paths_add_options(&inputs.search, options);
	if (!command_parse_with_hosts(options, &hosts, &argc, &argv, error) ||
	    !command_no_arguments(argv, error) || !view_complete(&view, SUMMARY_ROWS, error) ||
	    !search_paths_check(&inputs.search, error))
		return ERROR_FAILED;

	if (hosts.names)
		return stop_hosts(&hosts, &view, &inputs, error);

	g_autofree char *finished = control_call(CONTROL_STOP, "", &absent, error);

	if (*error)
		return ERROR_FAILED;

	g_autofree char *remembered = background_take(NULL);
	char *paths[] = { absent ? remembered : finished, NULL };

	if (!paths[0])
		return fail_none_running(error);
	if (absent)
		say("the collection had already ended");
	if (!inputs_open(&inputs, paths, view_needs(&view), error) ||
	    !view_print(&view, &inputs, stdout, error))
		return ERROR_FAILED;
	return !inputs.recordings.items[0]->info.incomplete
		       ? 0
		       : fail(error,
			      "the collector was killed or interrupted, or could not write; %s holds what it had saved",
			      paths[0]);
}

static int run_fetch(const struct command *command, int argc, char **argv, GError **error)
{
	g_auto(hosts_t) hosts = { 0 };
	g_auto(inputs_t) inputs = { 0 };
	g_autoptr(options_t) options = command_options(command, NULL);
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

	search_paths_add_options(&inputs.search, options);
	if (!command_parse_with_hosts(options, &hosts, &argc, &argv, error) ||
	    !command_no_arguments(argv, error) || !search_paths_check(&inputs.search, error))
		return ERROR_USAGE;
	if (!hosts.names)
		return fail_usage(error, "say where from, with --host");

	int status = hosts_fetch(&hosts, &inputs.search, paths, error);

	for (unsigned i = 0; i < paths->len; i++)
		puts(paths->pdata[i]);
	return status || paths->len ? status
				    : fail(error, "no finished recording is waiting there");
}

const struct command fetch_command = {
	.name = "fetch",
	.summary = "Get the recordings that a lost connection left on a host",
	.example = "sepctl fetch --host bench7",
	.run = run_fetch,
};
const struct command stop_command = {
	.name = "stop",
	.summary = "Finish the recording and print its hotspots",
	.example = "sudo sepctl stop --by process,function",
	.run = run_stop,
};
const struct command pause_command = {
	.name = "pause",
	.summary = "Stop sampling for a while",
	.example = "sudo sepctl pause; ./prepare; sudo sepctl resume",
	.run = send_verb,
};
const struct command resume_command = {
	.name = "resume",
	.summary = "Go on sampling",
	.example = "sudo sepctl start --paused; ./prepare; sudo sepctl resume",
	.run = send_verb,
};
const struct command mark_command = {
	.name = "mark",
	.arguments = "TEXT",
	.summary = "Name the samples that follow, for `report --by mark`",
	.example = "sudo sepctl mark warm-up",
	.run = send_verb,
};
const struct command status_command = {
	.name = "status",
	.summary = "Say whether a collection is running, and how far it has got",
	.example = "sudo sepctl status",
	.run = send_verb,
};
