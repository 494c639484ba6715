#include "bench/rounds.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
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
enum { SHOWN_OUTPUT = 2000 };

struct runner {
	struct rounds *rounds;
	char *id;
	bool through_shell;
	int streams[3];
	struct cpus allowed; /* before any pinning */
	uint64_t longest; /* of the last warm-up's runs */
	unsigned done, total;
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
	return fail(error, "'%s' failed with status %d, so nothing is compared%s%s", command,
		    status, *last ? ". Its errors ended:\n" : "", last);
}

static void forget_output(const struct runner *runner)
{
	if (!runner->rounds->show_output)
		TEMP_FAILURE_RETRY(ftruncate(runner->streams[STDERR_FILENO], 0));
}

static bool prepare(const struct runner *runner, GError **error)
{
	char **all = runner->rounds->preparations;
	bool as_root = runner->rounds->plan->as_root;
	int status;
	GPid child;

	if (!all)
		return true;

	const char *command = all[all[1] ? runner->command : 0];
	g_auto(GStrv) words = command_words(command, true);
	g_auto(GStrv) environment = launch_environment(runner->rounds->plan);

	forget_output(runner);
	if (!g_spawn_async_with_fds(NULL, words, environment, G_SPAWN_DO_NOT_REAP_CHILD,
				    as_root ? NULL : rights_drop, NULL, &child, runner->streams[0],
				    runner->streams[1], runner->streams[2], error))
		return false;
	TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	return !status || fail_with_output(runner, command, launch_shell_status(status), error);
}

/* The command has inherited the pinned CPUs; the collector now leaves them to it. */
static void on_start(void *context, struct recording *recording)
{
	const struct runner *runner = context;
	const char *typed = runner->rounds->commands[runner->command];
	g_autofree char *program = command_without_arguments(typed);
	struct run_info *info = &recording->info;
	struct cpus others = runner->allowed;

	for (size_t i = 0; i < G_N_ELEMENTS(others.bits); i++)
		others.bits[i] &= ~runner->rounds->pin.bits[i];
	if (runner->rounds->pinned)
		move_to(&others);
	info->bench = (struct run_bench){
		.id = run_info_text(info, runner->id),
		.round = runner->round,
		.command =
			run_info_text(info, runner->rounds->plan->keep_arguments ? typed : program)
	};
}

static bool on_end(void *context, struct recording *recording, const int *files, GError **error)
{
	const struct runner *runner = context;

	move_to(&runner->allowed);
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
	g_autofree char *activity = runner->round ? g_strdup_printf("Round %u of %u", runner->round,
								    (unsigned)runner->rounds->runs)
						  : g_strdup("Warming up");

	progress_update(activity, runner->done, runner->total);
}

static void refresh_layout(const struct plan *plan, const char *command)
{
	g_auto(GStrv) words = command_words(command, false);
	g_autofree char *program = words ? launch_find_program(plan, words[0]) : NULL;

	noise_refresh_layout(program);
}

static bool run_once(struct runner *runner, GError **error)
{
	const struct rounds *rounds = runner->rounds;
	const char *command = rounds->commands[runner->command];
	g_auto(GStrv) words = command_words(command, runner->through_shell);
	g_autofree char *path = file_name(rounds, runner->command, runner->round);
	struct collector_hooks hooks = {
		.started = on_start, .name = on_end, .context = runner, .disposable = !runner->round
	};
	struct plan plan = *rounds->plan;
	struct outcome outcome;

	show_progress(runner);
	if (!prepare(runner, error))
		return false;
	forget_output(runner);
	refresh_layout(rounds->plan, command);
	plan.command = words;
	plan.command_streams = runner->streams;
	plan.output = path;
	if (rounds->pinned && !move_to(&rounds->pin))
		return fail(error, "none of the CPUs given to --pin is online and permitted");
	if (!collector_run(&plan, &hooks, &outcome, error))
		return false;
	recording_free(outcome.recording);
	runner->done++;
	runner->longest = MAX(runner->longest, outcome.command_time);
	/* What is kept must be fit to compare. */
	if (!runner->round || outcome.status || outcome.interrupted)
		unlink(path);
	if (outcome.interrupted) {
		runner->rounds->interrupted_by = outcome.interrupted;
		return fail(error, "interrupted; `sepctl compare` reads the runs so far, in %s",
			    rounds->directory);
	}
	return !outcome.status || fail_with_output(runner, command, outcome.status, error);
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
	return true;
}

static bool run_all(struct runner *runner, GError **error)
{
	const struct rounds *rounds = runner->rounds;

	for (unsigned i = 0; i < rounds->warmups; i++) {
		runner->longest = 0;
		if (!run_round(runner, 0, error))
			return false;
	}

	bool copies = rounds->plan->stacks == STACKS_AUTO || rounds->plan->stacks == STACKS_DWARF;

	if (rounds->choose_frequency && runner->longest)
		rounds->plan->frequency =
			CLAMP(WANTED_SAMPLES * SECOND / runner->longest, LOWEST_FREQUENCY,
			      copies ? HIGHEST_WITH_COPIES : HIGHEST_FREQUENCY);
	for (unsigned round = 1; round <= rounds->runs; round++)
		if (!run_round(runner, round, error))
			return false;
	return true;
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
