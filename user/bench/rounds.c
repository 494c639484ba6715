#include "bench/rounds.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "bench/server.h"
#include "collect/launch.h"
#include "machine/noise.h"
#include "store/command_line.h"
#include "system/file.h"
#include "system/progress.h"
#include "system/rights.h"

/* Enough that sampling adds little to the runs' own noise, at rates that cost little. */
enum { WANTED_SAMPLES = 20000, LOWEST_FREQUENCY = 1000, HIGHEST_FREQUENCY = 10000 };
/* Copies of stacks are large: any faster, and a short stall of the collector loses samples. */
enum { HIGHEST_WITH_COPIES = 2000 };
enum { SHOWN_OUTPUT = 2000, FEWEST_IN_BUDGET = 4 };
#define TIME_TO_BE_READY (120 * SECOND)

struct runner {
	struct rounds *rounds;
	char *id;
	bool through_shell;
	int streams[3];
	struct cpus allowed; /* before any pinning */
	uint64_t longest; /* of the last warm-up's runs */
	unsigned done, total;
	unsigned rounds_run;
	bool output_matters; /* some run has printed a count, or shown a harness */
	enum harness harness; /* that some run has shown */
	unsigned *order; /* of the commands, in the present round */
	/* The present run. Round 0 is a warm-up. */
	unsigned command, round;
};

static bool needs_shell(const struct plan *plan, const char *command)
{
	g_auto(GStrv) words = NULL;

	if (strpbrk(command, "|&;<>()$`*?[{~#!\n") ||
	    !g_shell_parse_argv(command, NULL, &words, NULL))
		return true;

	/* An assignment, a built-in, or something that the shell can best say is missing. */
	g_autofree char *program = launch_find_program(plan, words[0]);

	return !program;
}

static GStrv command_words(const char *command, bool through_shell)
{
	GStrv words = NULL;

	if (through_shell)
		return g_strdupv((char *[]){ "/bin/sh", "-c", (char *)command, NULL });
	g_shell_parse_argv(command, NULL, &words, NULL);
	return words;
}

static bool move_to(const struct cpus *cpus)
{
	return !sched_setaffinity(0, sizeof(*cpus), (const cpu_set_t *)cpus);
}

/* A failed command's last words are usually the reason. */
static bool fail_with_output(const struct runner *runner, const char *command, int status,
			     GError **error)
{
	int output = runner->streams[STDERR_FILENO];
	off_t size = runner->rounds->show_output ? 0 : lseek(output, 0, SEEK_END);
	char last[SHOWN_OUTPUT + 1] = "";

	if (size > 0 && pread(output, last, SHOWN_OUTPUT, MAX(size - SHOWN_OUTPUT, 0)) < 0)
		*last = '\0';
	g_strchomp(last);
	g_set_error(error, SEP_ERROR, ERROR_COMMAND,
		    "'%s' %s with status %d, so nothing is compared%s%s", command,
		    status ? "failed" : "ended too soon,", status,
		    *last ? ". Its errors ended:\n" : "", last);
	return false;
}

static void forget_output(const struct runner *runner)
{
	if (!runner->rounds->show_output)
		TEMP_FAILURE_RETRY(ftruncate(runner->streams[STDERR_FILENO], 0));
}

/* NULL if the list is. */
static const char *item_for(const struct runner *runner, char *const *list)
{
	return list ? list[list[1] ? runner->command : 0] : NULL;
}

static bool run_unprofiled(const struct runner *runner, const char *command, int *status,
			   GError **error)
{
	g_auto(GStrv) words = command_words(command, true);
	g_auto(GStrv) environment = launch_environment(runner->rounds->plan);
	GPid child;

	if (!g_spawn_async_with_fds(NULL, words, environment, G_SPAWN_DO_NOT_REAP_CHILD,
				    runner->rounds->plan->as_root ? NULL : rights_drop, NULL,
				    &child, runner->streams[0], runner->streams[1],
				    runner->streams[2], error))
		return false;
	TEMP_FAILURE_RETRY(waitpid(child, status, 0));
	*status = launch_shell_status(*status);
	return true;
}

static bool prepare(const struct runner *runner, GError **error)
{
	const char *command = item_for(runner, runner->rounds->preparations);
	int status = 0;

	forget_output(runner);
	return (!command || run_unprofiled(runner, command, &status, error)) &&
	       (!status || fail_with_output(runner, command, status, error));
}

static bool check_server(const struct runner *runner, pid_t server, GError **error)
{
	int status;

	return !server || !server_has_ended(server, &status) ||
	       fail_with_output(runner, item_for(runner, runner->rounds->servers), status, error);
}

static bool wait_until_ready(const struct runner *runner, pid_t server, GError **error)
{
	g_autofree char *quoted =
		runner->rounds->ready ? g_shell_quote(runner->rounds->ready) : NULL;
	g_autofree char *ready = quoted ? g_strdup_printf("timeout %d sh -c %s",
							  (int)(TIME_TO_BE_READY / SECOND), quoted)
					: NULL;

	for (uint64_t end = clock_now() + TIME_TO_BE_READY; clock_now() < end; g_usleep(10000)) {
		int status = 0;

		if (!check_server(runner, server, error) ||
		    (ready && !run_unprofiled(runner, ready, &status, error)))
			return false;
		if (ready ? !status : server_listens(server))
			return true;
	}
	g_set_error(error, SEP_ERROR, ERROR_COMMAND,
		    "'%s' was not ready after %d s; say how to tell with --ready COMMAND",
		    item_for(runner, runner->rounds->servers), (int)(TIME_TO_BE_READY / SECOND));
	return false;
}

/* Once the command or its server has inherited them. */
static void leave_pinned_cpus(const struct runner *runner)
{
	struct cpus others = runner->allowed;

	for (size_t i = 0; i < G_N_ELEMENTS(others.bits); i++)
		others.bits[i] &= ~runner->rounds->pin.bits[i];
	if (runner->rounds->pinned)
		move_to(&others);
}

static void on_start(void *context, struct recording *recording)
{
	const struct runner *runner = context;
	const char *typed = runner->rounds->labels[runner->command];
	g_autofree char *program = command_without_arguments(typed);
	struct run_info *info = &recording->info;

	leave_pinned_cpus(runner);
	info->bench = (struct run_bench){
		.id = run_info_text(info, runner->id),
		.round = runner->round,
		.sequential = runner->rounds->budget,
		.margin = run_info_text(info, runner->rounds->margin),
		.confidence = run_info_text(info, runner->rounds->confidence),
		.same_work = runner->rounds->same_work,
		.command =
			run_info_text(info, runner->rounds->plan->keep_arguments ? typed : program)
	};
}

static bool count_calls(struct recording *recording, GError **error)
{
	g_autofree struct point_sum *sums = recording_point_sums(recording, error);

	recording->info.work.thousandths = 0;
	for (uint32_t i = 1; sums && i < recording->points.count; i++)
		if (recording->event_types.items[recording->points.items[i].event_type].kind ==
		    KIND_CALLS)
			recording->info.work.thousandths += 1000 * sums[i].weight;
	return sums;
}

static bool on_end(void *context, struct recording *recording, const int *files, GError **error)
{
	const struct runner *runner = context;

	move_to(&runner->allowed);
	if (runner->rounds->counts_calls && !count_calls(recording, error))
		return false;
	return !runner->round ||
	       runner->rounds->name(runner->rounds->search, recording, files, error);
}

static char *file_name(const struct rounds *rounds, unsigned command, unsigned round)
{
	g_autofree char *version = !command		 ? g_strdup("base")
				   : rounds->commands[2] ? g_strdup_printf("new%u", command)
							 : g_strdup("new");

	return g_strdup_printf("%s/%s-%02u.sep", rounds->directory, version, round);
}

static void show_progress(const struct runner *runner)
{
	g_autofree char *activity = !runner->round ? g_strdup("Warming up")
				    : runner->rounds->budget
					    ? g_strdup_printf("Round %u", runner->round)
					    : g_strdup_printf("Round %u of %u", runner->round,
							      (unsigned)runner->rounds->runs);

	progress_update(activity, runner->done, runner->total);
}

static void refresh_layout(const struct plan *plan, const char *command)
{
	g_auto(GStrv) words = command_words(command, false);
	g_autofree char *program = words ? launch_find_program(plan, words[0]) : NULL;

	noise_refresh_layout(program);
}

/* Takes note of what a run has shown. Fails if there is no point in going on. */
static bool learn_from(struct runner *runner, const struct recording *recording, GError **error)
{
	const struct rounds *rounds = runner->rounds;
	const struct run_work *work = &recording->info.work;

	runner->harness = runner->harness ?: work->harness;
	runner->output_matters |=
		work->harness || work->mentioned || work->served || rounds->plan->work_pattern;
	if (rounds->plan->work_pattern && !work->thousandths)
		return fail(
			error,
			"--work finds no number above 0 in the output of '%s'; --show-output shows that",
			rounds->commands[runner->command]);
	if (rounds->counts_calls && (!work->thousandths || recording->info.lost_calls))
		return fail(error, "--work-calls: %s",
			    work->thousandths
				    ? "calls were lost; choose a function that is called less often"
				    : "the function was never called");
	return rounds->check(rounds->context, recording, error);
}

/* `server` is the one that was started for this run, or 0. */
static bool sample_command(struct runner *runner, pid_t server, GError **error)
{
	const struct rounds *rounds = runner->rounds;
	const char *command = rounds->commands[runner->command];
	g_auto(GStrv) words = command_words(command, runner->through_shell);
	g_autofree char *path = file_name(rounds, runner->command, runner->round);
	struct collector_hooks hooks = {
		.started = on_start, .name = on_end, .context = runner, .disposable = !runner->round
	};
	struct plan plan = *rounds->plan;
	uint32_t target = rounds->pids.count
				  ? rounds->pids.items[rounds->pids.count > 1 ? runner->command : 0]
				  : (uint32_t)server;
	struct outcome outcome;

	plan.command = words;
	plan.command_streams = runner->streams;
	plan.output = path;
	plan.command_is_load = target;
	plan.pids = (pid_list){ &target, plan.command_is_load };
	if (!collector_run(&plan, &hooks, &outcome, error))
		return false;

	g_autoptr(recording_t) recording = outcome.recording;

	runner->done++;
	runner->longest = MAX(runner->longest, outcome.command_time);
	runner->rounds->interrupted_by = outcome.interrupted;

	bool fit = (!outcome.interrupted ||
		    fail(error, "interrupted; `sepctl compare` reads the runs so far, in %s",
			 rounds->directory)) &&
		   check_server(runner, server, error) &&
		   (!outcome.status || fail_with_output(runner, command, outcome.status, error)) &&
		   learn_from(runner, recording, error);

	if (!runner->round || !fit)
		unlink(path);
	return fit;
}

static bool run_once(struct runner *runner, GError **error)
{
	const struct rounds *rounds = runner->rounds;
	const char *serving = item_for(runner, rounds->servers);

	show_progress(runner);
	if (!prepare(runner, error))
		return false;
	forget_output(runner);
	refresh_layout(rounds->plan, serving ?: rounds->commands[runner->command]);
	if (rounds->pinned && !move_to(&rounds->pin))
		return fail(error, "none of the CPUs given to --pin is online and permitted");
	if (!serving)
		return sample_command(runner, 0, error);

	g_auto(GStrv) words = command_words(serving, needs_shell(rounds->plan, serving));
	pid_t server = server_start(words, rounds->plan, runner->streams, error);

	if (!server)
		return false;
	leave_pinned_cpus(runner);

	bool done =
		wait_until_ready(runner, server, error) && sample_command(runner, server, error);

	server_stop(server);
	return done;
}

/*
 * Every second round is the one before it backwards, so that no command runs later on average.
 * Left to chance, one would go first in nine rounds of ten in one bench of fifty, and whatever
 * going first does to a run would pass for a change.
 */
static void choose_order(unsigned *order, unsigned count, unsigned round)
{
	bool mirrored = round && round % 2 == 0;

	for (unsigned i = 0; i < (mirrored ? count / 2 : count); i++) {
		unsigned j = mirrored ? count - 1 - i : (unsigned)g_random_int_range(0, i + 1);
		unsigned moved = mirrored ? order[i] : i;

		order[i] = order[j];
		order[j] = moved;
	}
}

static bool run_round(struct runner *runner, unsigned round, GError **error)
{
	unsigned count = g_strv_length(runner->rounds->commands);

	choose_order(runner->order, count, round);
	runner->round = round;
	for (unsigned i = 0; i < count; i++) {
		runner->command = runner->order[i];
		if (!run_once(runner, error))
			return false;
	}
	/* Output that nobody reads is cheaper to write. */
	runner->rounds->plan->reads_output = runner->output_matters;
	if (runner->harness)
		plan_expect_harness(runner->rounds->plan, runner->harness);
	runner->rounds_run++;
	return true;
}

static void discard_round(const struct runner *runner)
{
	for (unsigned command = 0; runner->rounds->commands[command]; command++) {
		g_autofree char *path = file_name(runner->rounds, command, runner->round);

		unlink(path);
	}
}

static bool run_counted(struct runner *runner, uint64_t began, GError **error)
{
	struct rounds *rounds = runner->rounds;
	uint64_t most = rounds->runs;
	bool over = false;

	for (unsigned round = 1; !over && round <= most; round++) {
		if (!run_round(runner, round, error))
			return false;
		/* With no warm-up, a harness is known only now, and its runs need stacks. */
		if (runner->rounds_run == 1 && runner->harness) {
			discard_round(runner);
			round--;
			continue;
		}
		if (!rounds->budget)
			continue;
		rounds->runs = round;

		g_autoptr(GPtrArray) versions = rounds_files(rounds);

		if (!rounds->look(rounds->context, versions, &over, error))
			return false;
		over |= round % 2 == 0 && round >= FEWEST_IN_BUDGET &&
			clock_now() - began >= rounds->budget;
	}
	return true;
}

static bool run_all(struct runner *runner, GError **error)
{
	const struct rounds *rounds = runner->rounds;
	uint64_t began = clock_now();

	rounds->plan->reads_output = true;
	for (unsigned i = 0; i < rounds->warmups; i++) {
		runner->longest = 0;
		if (!run_round(runner, 0, error))
			return false;
	}

	bool copies = rounds->plan->stacks == STACKS_AUTO || rounds->plan->stacks == STACKS_DWARF;

	if (rounds->choose_frequency && runner->longest)
		rounds->plan->frequency =
			CLAMP(runner->harness ? HIGHEST_FREQUENCY
					      : WANTED_SAMPLES * SECOND / runner->longest,
			      LOWEST_FREQUENCY, copies ? HIGHEST_WITH_COPIES : HIGHEST_FREQUENCY);
	return run_counted(runner, began, error);
}

GPtrArray *rounds_files(const struct rounds *rounds)
{
	GPtrArray *versions = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);

	for (unsigned command = 0; rounds->commands[command]; command++) {
		GStrv files = g_new0(char *, rounds->runs + 1);

		for (unsigned i = 0; i < rounds->runs; i++)
			files[i] = file_name(rounds, command, i + 1);
		g_ptr_array_add(versions, files);
	}
	return versions;
}

GPtrArray *rounds_run(struct rounds *rounds, GError **error)
{
	g_autoptr(saved_settings_t) quiet = NULL;
	g_autofree char *id = g_uuid_string_random();
	AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	AUTO_CLOSE int errors = memfd_create("errors", MFD_CLOEXEC);
	g_autofree unsigned *order = g_new0(unsigned, g_strv_length(rounds->commands));
	struct runner runner = {
		.rounds = rounds, .id = id, .streams = { nothing, nothing, errors }, .order = order
	};

	/* The machine stays quiet between runs too, so that each begins as the last one ended. */
	if (rounds->plan->quiet_machine && !noise_quieten(&quiet, error))
		return NULL;
	rounds->plan->quiet_machine = false;
	if (rounds->show_output)
		runner.streams[STDOUT_FILENO] = runner.streams[STDERR_FILENO] = STDERR_FILENO;
	fcntl(errors, F_SETFL, O_APPEND);
	for (char **command = rounds->commands; *command; command++) {
		runner.through_shell |= needs_shell(rounds->plan, *command);
		runner.total += rounds->warmups + rounds->runs;
	}
	sched_getaffinity(0, sizeof(runner.allowed), (cpu_set_t *)&runner.allowed);

	bool ok = run_all(&runner, error);

	progress_end();
	return ok ? rounds_files(rounds) : NULL;
}
