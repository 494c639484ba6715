#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/inputs.h"
#include "cli/options/plan.h"
#include "collector/control.h"
#include "remote/hosts.h"
#include "system/file.h"

struct start {
	struct search_paths search; /* first, so that this is name_collected's context too */
	int ready;
};

static void remember(void *unused, struct recording *recording)
{
	background_remember(NULL, recording->path);
}

/* Whoever reads our caller's output must see it end when the caller returns. */
static void detach(void *context, struct recording *recording)
{
	struct start *start = context;
	AUTO_CLOSE int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);

	announce_source(NULL, recording);
	remember(NULL, recording);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(nowhere, fd);
	file_write(start->ready, "", 1);
	file_close(&start->ready);
}

static int collect_in_background(const struct plan *plan, struct start *start, GError **error)
{
	struct collector_hooks hooks = {
		.started = detach, .name = name_collected, .context = start, .moved = remember
	};
	struct outcome outcome;

	setsid();
	dup3(start->ready, STDERR_FILENO + 1, O_CLOEXEC);
	start->ready = STDERR_FILENO + 1;
	closefrom(start->ready + 1);
	collector_run(plan, &hooks, &outcome, error);
	recording_free(outcome.recording);
	return 0;
}

static int fork_collector(const struct plan *plan, struct start *start, GError **error)
{
	int ends[2], status = 0;
	pid_t collector = pipe2(ends, O_CLOEXEC) ? -1 : fork();
	char byte;

	if (collector < 0)
		return fail_errno(error, "cannot start the collector");
	start->ready = ends[1];
	if (collector == 0)
		return collect_in_background(plan, start, error);
	close(ends[1]);
	if (TEMP_FAILURE_RETRY(read(ends[0], &byte, 1)) == 1)
		return 0;
	/* It has said what went wrong. */
	waitpid(collector, &status, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) ?: ERROR_FAILED
				 : fail(error, "the collector died as it started");
}

static int run(const struct command *command, int argc, char **argv, GError **error)
{
	g_auto(plan_t) plan = { .in_background = true };
	g_autoptr(options_t) options = command_options(command, NULL);
	g_auto(hosts_t) hosts = { 0 };
	struct start start = { 0 };
	int status = ERROR_FAILED;

	plan_add_sampling_options(&plan, options);
	plan_add_scope_options(&plan, options);
	search_paths_add_options(&start.search, options);
	if (command_parse_with_hosts(options, &hosts, &argc, &argv, error) &&
	    command_no_arguments(argv, error) && search_paths_check(&start.search, error) &&
	    (hosts.names ? plan_complete_for_hosts : plan_complete)(&plan, error)) {
		if (!plan_has_targets(&plan)) {
			plan.system_wide = true;
			plan.shell = getppid();
		}
		status = hosts.names ? hosts_start(&hosts, &plan, error)
				     : fork_collector(&plan, &start, error);
	}
	search_paths_free(&start.search);
	return status;
}

const struct command start_command = {
	.name = "start",
	.summary = "Sample the whole system in the background, until `sepctl stop`",
	.example = "sudo sepctl start; ./benchmark; sudo sepctl stop",
	.run = run,
};
