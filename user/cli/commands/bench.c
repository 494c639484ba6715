#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/rounds.h"
#include "cli/command.h"
#include "cli/ending.h"
#include "cli/judging.h"
#include "cli/options/plan.h"
#include "remote/hosts.h"

enum { USUAL_RUNS = 10, MOST_RUNS = 10000 };

static bool take_pin(const char *option, const char *text, void *data, GError **error)
{
	struct rounds *rounds = data;

	rounds->pinned = true;
	return cpus_parse(&rounds->pin, text, error);
}

static bool check_commands(const struct rounds *rounds, GError **error)
{
	unsigned count = g_strv_length(rounds->commands);
	unsigned preparations = rounds->preparations ? g_strv_length(rounds->preparations) : 1;

	if (count < 2)
		return fail_usage(error, "give two commands or more, each in quotes: %s",
				  bench_command.example);
	for (char **command = rounds->commands; *command; command++)
		if (!*g_strstrip(*command))
			return fail_usage(error, "one of the commands is empty");
	if (preparations != 1 && preparations != count)
		return fail_usage(error, "give --prepare once, or once for each of the %u commands",
				  count);
	return true;
}

/* Whatever would spoil the comparison is refused now, not after the runs. */
static bool plan_rounds(struct rounds *rounds, const struct judging *judging, GError **error)
{
	enum compared_by by = judging->how.by;

	rounds->choose_frequency = !rounds->plan->frequency;
	if (!plan_complete(rounds->plan, error) || !check_commands(rounds, error))
		return false;
	if (judging->fail_if_slower >= 0 && rounds->runs < FEWEST_RUNS)
		return fail_usage(error, "--fail-if-slower needs --runs %d or more", FEWEST_RUNS);
	if ((by == COMPARE_BY_STACK || by == COMPARE_BY_INCLUSIVE) && !rounds->plan->stacks)
		rounds->plan->stacks = STACKS_AUTO;
	return true;
}

static bool make_directory(const char **path, GError **error)
{
	static char numbered[32];

	*path = *path ?: numbered;
	for (unsigned number = 0;; number++) {
		snprintf(numbered, sizeof(numbered), "bench%03u", number);
		if (!mkdir(*path, 0777))
			return true;
		if (*path != numbered || errno != EEXIST)
			return fail_errno(error, "name another directory with -o; cannot create %s",
					  *path);
	}
}

static GPtrArray *run_there(const struct hosts *hosts, const struct rounds *rounds, GError **error)
{
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

	if (!hosts_bench(hosts, rounds->directory, rounds->search, paths, error) && !*error)
		return rounds_files(rounds);
	if (!*error)
		g_set_error(error, SEP_ERROR, ERROR_FAILED, "the bench did not finish on %s",
			    hosts->names[0]);
	return NULL;
}

static int run(const struct command *command, int argc, char **argv, GError **error)
{
	g_auto(plan_t) plan = { 0 };
	g_auto(inputs_t) inputs = { 0 };
	struct judging judging = { 0 };
	g_auto(hosts_t) hosts = { 0 };
	g_auto(GStrv) preparations = NULL;
	struct rounds rounds = { .plan = &plan,
				 .runs = USUAL_RUNS,
				 .warmups = 1,
				 .name = name_collected,
				 .search = &inputs.search };
	bool no_verdict = false;
	const struct option_entry entries[] = {
		OPTION_NUMBER("runs", &rounds.runs, 1, MOST_RUNS, "Runs of each command (10)",
			      .letter = 'r'),
		OPTION_NUMBER("warmup", &rounds.warmups, 0, MOST_RUNS,
			      "Runs of each that come first and do not count (1)"),
		OPTION_LIST("prepare", "COMMAND", &preparations,
			    "Run this before every run; give it once, or once for each command"),
		OPTION_CALL("pin", "0-3,8", take_pin, &rounds, "Run the commands on these CPUs"),
		OPTION_FLAG("show-output", &rounds.show_output,
			    "Show the commands' output, on standard error"),
		OPTION_FLAG("no-verdict", &no_verdict,
			    "Only make the recordings, for `sepctl compare`"),
		OPTION_TEXT("output", "DIRECTORY", &rounds.directory,
			    "A new directory for the recordings (the next benchNNN)", .letter = 'o',
			    .local = true),
		{ 0 },
	};
	g_autoptr(options_t) options = command_options(command, entries);

	judging_add_options(&judging, options);
	plan_add_sampling_options(&plan, options);
	inputs_add_sharing_options(&inputs, options);
	if (!command_parse_with_hosts(options, &hosts, &argc, &argv, error) ||
	    !judging_check(&judging, &inputs.demands, error) || !inputs_complete(&inputs, error))
		return ERROR_FAILED;
	plan.keep_arguments = inputs.arguments;
	rounds.preparations = preparations;
	judging.commands = rounds.commands = argv + 1;
	if (!plan_rounds(&rounds, &judging, error) ||
	    !demands_check_plan(&inputs.demands, &plan, error) ||
	    !make_directory(&rounds.directory, error))
		return ERROR_FAILED;

	g_autoptr(GPtrArray) versions =
		hosts.names ? run_there(&hosts, &rounds, error) : rounds_run(&rounds, error);

	if (rounds.interrupted_by)
		ending_follow(ERROR_FAILED, rounds.interrupted_by);
	if (!versions) {
		/* This leaves it if there are runs in it. */
		rmdir(rounds.directory);
		return ERROR_FAILED;
	}
	if (no_verdict)
		return 0;
	say("the recordings are in %s", rounds.directory);
	return !judging_run(&judging, &inputs, (GStrv *)versions->pdata, versions->len, error);
}

const struct command bench_command = {
	.name = "bench",
	.arguments = "'BASE COMMAND' 'NEW COMMAND'...",
	.summary = "Run commands interleaved, and say what became faster or slower",
	.example = "sepctl bench './old input' './new input'",
	.run = run,
};
