#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "bench/rounds.h"
#include "cli/command.h"
#include "cli/ending.h"
#include "cli/judging.h"
#include "cli/options/plan.h"
#include "profile/filter.h"
#include "remote/hosts.h"

enum { USUAL_RUNS = 10, MOST_RUNS = 10000 };

static bool take_pin(const char *option, const char *text, void *data, GError **error)
{
	struct rounds *rounds = data;

	rounds->pinned = true;
	return cpus_parse(&rounds->pin, text, error);
}

/* All that one bench has. It owns the lists in `rounds`. */
typedef struct {
	struct plan plan;
	struct inputs inputs;
	struct judging judging;
	struct hosts hosts;
	struct rounds rounds;
	const char *work_calls, *budget;
	bool no_verdict;
} bench_t;

static void bench_free(bench_t *bench)
{
	char **lists[] = { bench->rounds.commands, bench->rounds.labels, bench->rounds.preparations,
			   bench->rounds.servers };

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		g_strfreev(lists[i]);
	array_free(&bench->rounds.pids);
	hosts_free(&bench->hosts);
	judging_free(&bench->judging);
	inputs_free(&bench->inputs);
	plan_free(&bench->plan);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(bench_t, bench_free)

static bool take_pid(const char *option, const char *text, void *data, GError **error)
{
	struct rounds *rounds = data;
	uint64_t pid;

	if (!text_to_number(text, "a pid", 1, INT32_MAX, &pid, error))
		return false;
	array_push(&rounds->pids, pid);
	return true;
}

static unsigned length_of(char **list)
{
	return list ? g_strv_length(list) : 0;
}

/* One load may serve for several servers. */
static bool list_versions(struct rounds *rounds, char **typed, GError **error)
{
	unsigned loads = g_strv_length(typed), servers = length_of(rounds->servers);
	unsigned targets = servers + rounds->pids.count, count = loads == 1 ? targets : loads;

	if (count < 2)
		return fail_usage(error, "give two commands or more, each in quotes: %s",
				  bench_command.example);
	if (servers && rounds->pids.count)
		return fail_usage(error, "give either --server or -p");
	if (rounds->pinned && rounds->pids.count)
		return fail_usage(error, "--pin does not move a running server; use taskset");
	if (rounds->ready && !servers)
		return fail_usage(error, "--ready goes with --server");
	if (targets > 1 && targets != count)
		return fail_usage(error, "give one server, or one for each of the %u commands",
				  count);
	if (length_of(rounds->preparations) > 1 && length_of(rounds->preparations) != count)
		return fail_usage(error, "give --prepare once, or once for each of the %u commands",
				  count);
	rounds->commands = g_new0(char *, count + 1);
	rounds->labels = g_new0(char *, count + 1);
	for (unsigned i = 0; i < count; i++) {
		rounds->commands[i] = g_strstrip(g_strdup(typed[loads > 1 ? i : 0]));
		rounds->labels[i] = servers > 1	  ? g_strdup(rounds->servers[i])
				    : targets > 1 ? g_strdup_printf("pid-%u", rounds->pids.items[i])
						  : g_strdup(rounds->commands[i]);
		if (!*rounds->commands[i] ||
		    (servers && !*g_strstrip(rounds->servers[i % servers])))
			return fail_usage(error, "one of the commands is empty");
	}
	return true;
}

static bool plan_has_total(const struct plan *plan, char *pattern)
{
	char *alone[] = { pattern, NULL };

	/* The timer may stand in for cycles, and waits have several totals. */
	if (patterns_match(alone, GATE_ELAPSED) || patterns_match(alone, GATE_CPU_TIME) ||
	    (plan->default_events && patterns_match(alone, "cpu-clock")) || plan->off_cpu)
		return true;
	for_each(event, &plan->events)
		if (patterns_match(alone, event->name))
			return true;
	return false;
}

/* Only here do --event and --events differ, and a slip would show after all the runs. */
static bool check_event_filter(const bench_t *bench, GError **error)
{
	char **chosen = bench->inputs.filter.events;

	if (!chosen || !bench->plan.default_events || bench->plan.counted_functions)
		return true;
	for (char **name = chosen; *name; name++)
		if (plan_has_total(&bench->plan, *name))
			return true;
	return fail_usage(error, "--event chooses among the recorded events; to record %s, use -e",
			  *chosen);
}

static bool check_gate(const bench_t *bench, GError **error)
{
	const struct gate *gate = &bench->judging.gate;

	if (gate->percent >= 0 && bench->rounds.runs < FEWEST_RUNS)
		return fail_usage(error, "--fail-if-slower needs --runs %d or more", FEWEST_RUNS);
	if (gate->guarded && gate->percent < 0 && !bench->budget)
		return fail_usage(error, "--gate goes with --fail-if-slower or --until-settled");
	for (char **name = gate->guarded; !bench->hosts.names && name && *name; name++)
		if (!plan_has_total(&bench->plan, *name))
			return fail_usage(
				error,
				"--gate %s: the runs would have no such total; name elapsed, cpu-time, or an event of -e",
				*name);
	return true;
}

static bool has_benchmark(const struct recording *recording, char **patterns)
{
	for (uint32_t row = 1; row < recording->measurements.count; row++)
		if (patterns_match(patterns,
				   recording_text(recording,
						  recording->measurements.items[row].benchmark)))
			return true;
	return false;
}

static bool has_total(const struct recording *recording, char *pattern)
{
	char *alone[] = { pattern, NULL };

	for (uint32_t row = 1; row < recording->event_types.count; row++) {
		const struct event_type *type = &recording->event_types.items[row];

		if (patterns_match(alone, recording_text(recording, type->name)) ||
		    (type->kind == KIND_SAMPLED && type->cause == CAUSE_TIME &&
		     patterns_match(alone, GATE_CPU_TIME)))
			return true;
	}
	return patterns_match(alone, GATE_ELAPSED);
}

/* The first pattern that names none, or NULL. A list is there both whole and split. */
static const char *unknown_benchmark(const struct recording *recording, char **patterns)
{
	const char *unknown = NULL;

	for (; patterns && *patterns; patterns++) {
		bool is_list = strchr(*patterns, ',') && !strpbrk(*patterns, "(<");
		bool found = has_benchmark(recording, (char *[]){ *patterns, NULL });

		if (is_list && found)
			return NULL;
		unknown = unknown ?: found || is_list ? NULL : *patterns;
	}
	return unknown;
}

/* What only a run can show is refused at the first that shows it. */
static bool check_run(void *context, const struct recording *recording, GError **error)
{
	const bench_t *bench = context;
	const char *unknown = unknown_benchmark(recording, bench->inputs.filter.benchmarks);
	bool awaits_plugin = recording->info.work.harness == HARNESS_PYTEST && !bench->plan.harness;

	for (char **name = bench->judging.gate.guarded; name && *name; name++)
		if (!has_total(recording, *name))
			return fail_usage(error, "--gate %s: the runs have no such total", *name);
	return !unknown || awaits_plugin ||
	       fail_usage(error, "--benchmark %s: '%s' ran no such benchmark", unknown,
			  recording->info.bench.command);
}

static bool look(void *context, const GPtrArray *versions, bool *settled, GError **error)
{
	const bench_t *bench = context;
	unsigned rounds = bench->rounds.runs;

	return rounds != comparison_next_look(rounds - 1) ||
	       judging_look(&bench->judging, &bench->inputs, (GStrv *)versions->pdata,
			    versions->len, settled, error);
}

/* Whatever would spoil the comparison is refused now, not after the runs. */
static bool plan_rounds(bench_t *bench, char **commands, GError **error)
{
	struct rounds *rounds = &bench->rounds;
	struct plan *plan = &bench->plan;
	enum compared_by by = bench->judging.how.by;

	rounds->choose_frequency = !plan->frequency;
	rounds->runs = rounds->runs ?: bench->budget ? MOST_RUNS : USUAL_RUNS;
	rounds->counts_calls = bench->work_calls;
	rounds->margin = bench->judging.typed.margin;
	rounds->confidence = bench->judging.typed.confidence;
	rounds->same_work = bench->judging.how.same_work;
	if (bench->work_calls &&
	    (plan->work_pattern || plan->counted_functions || plan->estimate_calls))
		return fail_usage(
			error,
			"--work-calls cannot go with --work, --count-calls or --estimate-calls");
	if (bench->work_calls)
		plan->counted_functions = g_strdupv((char *[]){ (char *)bench->work_calls, NULL });
	if (bench->budget && bench->hosts.names)
		return fail_usage(error, "--until-settled cannot go with --host; run it there");
	if ((bench->budget &&
	     !text_to_duration(bench->budget, "--until-settled", &rounds->budget, error)) ||
	    !plan_complete(plan, error) || !check_event_filter(bench, error) ||
	    !list_versions(rounds, commands, error) || !check_gate(bench, error))
		return false;
	if (bench->budget && !rounds->budget)
		return fail_usage(error, "--until-settled must be more than 0");
	if ((by == COMPARE_BY_STACK || by == COMPARE_BY_INCLUSIVE) && !plan->stacks)
		plan->stacks = STACKS_AUTO;
	plan->keep_arguments = bench->inputs.arguments;
	bench->judging.commands = rounds->labels;
	return demands_check_plan(&bench->inputs.demands, plan, error);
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
		g_set_error(error, SEP_ERROR, ERROR_COMMAND, "the bench did not finish on %s",
			    hosts->names[0]);
	return NULL;
}

static bool run_bench(bench_t *bench, char **commands, GError **error)
{
	struct rounds *rounds = &bench->rounds;

	if (!judging_check(&bench->judging, &bench->inputs.demands, error) ||
	    !inputs_complete(&bench->inputs, 0, error) || !plan_rounds(bench, commands, error) ||
	    !make_directory(&rounds->directory, error))
		return false;

	g_autoptr(GPtrArray) versions = bench->hosts.names ? run_there(&bench->hosts, rounds, error)
							   : rounds_run(rounds, error);

	if (rounds->interrupted_by)
		ending_follow(ERROR_FAILED, rounds->interrupted_by);
	if (!versions) {
		/* This leaves it if there are runs in it. */
		rmdir(rounds->directory);
		return false;
	}
	if (bench->no_verdict)
		return true;
	say("the recordings are in %s", rounds->directory);
	return judging_run(&bench->judging, &bench->inputs, (GStrv *)versions->pdata, versions->len,
			   error);
}

static int run(const struct command *command, int argc, char **argv, GError **error)
{
	g_auto(bench_t) bench = { .rounds = { .plan = &bench.plan,
					      .warmups = 1,
					      .name = name_collected,
					      .search = &bench.inputs.search,
					      .check = check_run,
					      .look = look,
					      .context = &bench } };
	struct rounds *rounds = &bench.rounds;
	const struct option_entry entries[] = {
		OPTION_NUMBER("runs", &rounds->runs, 1, MOST_RUNS, "Runs of each command (10)",
			      .letter = 'r'),
		OPTION_TEXT("until-settled", "SECONDS", &bench.budget,
			    "Instead, run until the verdicts are settled or this time is spent"),
		OPTION_NUMBER("warmup", &rounds->warmups, 0, MOST_RUNS,
			      "Runs of each that come first and do not count (1)"),
		OPTION_LIST("prepare", "COMMAND", &rounds->preparations,
			    "Run this before every run; give it once, or once for each command"),
		OPTION_LIST(
			"server", "COMMAND", &rounds->servers,
			"Start and sample this for every run, with the commands as its load; give it once for each version"),
		OPTION_TEXT("ready", "COMMAND", &rounds->ready,
			    "The server is ready once this succeeds, rather than once it listens"),
		OPTION_CALL("server-pid", "PID", take_pid, rounds,
			    "As --server, for one that is running", .letter = 'p'),
		OPTION_TEXT("work-calls", "NAME[@FILE]", &bench.work_calls,
			    "The calls of this function are the work that a run did"),
		OPTION_CALL("pin", "0-3,8", take_pin, rounds, "Run the commands on these CPUs"),
		OPTION_FLAG("show-output", &rounds->show_output,
			    "Show the commands' output, on standard error"),
		OPTION_FLAG("no-verdict", &bench.no_verdict,
			    "Only make the recordings, for `sepctl compare`"),
		OPTION_TEXT("output", "DIRECTORY", &rounds->directory,
			    "A new directory for the recordings (the next benchNNN)", .letter = 'o',
			    .local = true),
		{ 0 },
	};
	g_autoptr(options_t) options = command_options(command, entries);

	plan_add_work_option(&bench.plan, options);
	judging_add_options(&bench.judging, options);
	plan_add_sampling_options(&bench.plan, options);
	inputs_add_sharing_options(&bench.inputs, options);
	if (command_parse_with_hosts(options, &bench.hosts, &argc, &argv, error))
		run_bench(&bench, argv + 1, error);
	return judging_status(&bench.judging, error);
}

const struct command bench_command = {
	.name = "bench",
	.arguments = "'BASE COMMAND' 'NEW COMMAND'...",
	.summary = "Run commands interleaved, and say what became faster or slower",
	.example = "sepctl bench './old input' './new input'",
	.run = run,
};
