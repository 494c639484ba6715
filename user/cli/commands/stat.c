#include <unistd.h>

#include "base/clock.h"
#include "cli/command.h"
#include "cli/destination.h"
#include "cli/ending.h"
#include "cli/options/plan.h"
#include "count/counts.h"
#include "show/counts.h"
#include "show/text/terminal.h"

enum { MOST_RUNS = 100000 };

struct tally {
	struct counted_run run;
	uint64_t runs;
	struct count_table table;
	struct count_printer printer;

	/* At the end of the last interval. */
	struct count *before;
	uint64_t elapsed;
};

static void take(void *context, const struct counting *counting, uint64_t elapsed)
{
	struct tally *tally = context;

	tally->printer.source = counting->driver ? "driver" : "perf";
	count_table_add(&tally->table, counting, tally->before, elapsed - tally->elapsed);
	if (!tally->run.interval)
		return;
	counts_print(&tally->printer, &tally->table, (double)elapsed / SECOND);
	/* Its reader has gone, as `head` does. */
	tally->run.interrupted |= ferror(tally->printer.out) != 0;
	count_table_clear(&tally->table);
	g_free(tally->before);
	tally->before = g_memdup2(counting->counts, sizeof(struct count) * counting->cpus.count *
							    counting->plan->events.count);
	tally->elapsed = elapsed;
}

static int count(struct tally *tally, GError **error)
{
	g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
	struct counted_run *run = &tally->run;
	uint64_t done = 0;

	run->notes = notes;
	while (done < tally->runs && !run->status && !run->interrupted && counted_run(run, error))
		done++;
	if (run->plan->command)
		ending_follow(run->status, run->signal);
	if (tally->runs > 1 && (run->status || run->interrupted))
		g_ptr_array_add(
			notes, g_strdup_printf("Run %u %s, and was the last; it is in the figures.",
					       (unsigned)done,
					       run->interrupted ? "was interrupted" : "failed"));
	if (tally->table.parts.count)
		counts_print(&tally->printer, &tally->table, 0);
	counts_finish(&tally->printer, notes);
	count_table_clear(&tally->table);
	g_free(tally->before);
	/* There is no recording, so counts that went to a full standard error are lost. */
	return run->status
		       ?: tally->printer.out == stderr && ferror(stderr) &&
				  !ending_reader_has_gone(STDERR_FILENO);
}

static bool choose_split(struct tally *tally, const char *by, GError **error)
{
	static const char *const names[] = { "none", "core", "cpu", NULL };
	int choice = processor_here()->type_count > 1 ? SPLIT_BY_CORE : SPLIT_NONE;

	if (by && !text_to_choice(by, "--by", names, &choice, error))
		return false;
	tally->table.split = choice;
	tally->run.by_cpu = choice != SPLIT_NONE;
	return true;
}

static bool choose_times(struct tally *tally, const char *interval, GError **error)
{
	const struct plan *plan = tally->run.plan;

	if (interval && !text_to_duration(interval, "--interval", &tally->run.interval, error))
		return false;
	if (interval)
		plan_warn_of_seconds("-I", interval);
	if (interval && tally->run.interval < MILLISECOND)
		return fail_usage(error, "--interval must be 1ms or more");
	if (interval && tally->runs > 1)
		return fail_usage(
			error,
			"--interval shows one run as it goes, and --runs the mean of several; give one of them");
	if (tally->runs > 1 && !plan->command && !plan->duration)
		return fail_usage(error, "--runs needs a command, or -d, to end each run");
	tally->printer.by_interval = interval;
	tally->printer.repeated = tally->runs > 1;
	return true;
}

static char *describe(const struct plan *plan)
{
	g_autofree char *command = plan->command ? g_strjoinv(" ", plan->command) : NULL;
	g_autofree char *subject = plan_subject(plan);

	if (!plan_has_targets(plan))
		return g_steal_pointer(&command);
	return g_strconcat(subject, command ? " during " : NULL, command, NULL);
}

static int run(const struct command *command, int argc, char **argv, GError **error)
{
	g_auto(plan_t) plan = { .counting = true };
	const char *by = NULL, *interval = NULL, *format = NULL;
	struct tally tally = { .run = { .plan = &plan, .take = take, .context = &tally },
			       .runs = 1,
			       .table = { .events = &plan.events } };
	const struct option_entry entries[] = {
		OPTION_TEXT("by", "cpu|core|none", &by,
			    "Split by cpu, by core type, or not at all"),
		OPTION_TEXT("interval", "SECONDS", &interval,
			    "Print the counts this often, such as 1 or 100ms", .letter = 'I'),
		OPTION_NUMBER("runs", &tally.runs, 1, MOST_RUNS,
			      "Repeat, and give means with their 95% intervals", .letter = 'r'),
		OPTION_FORMAT(&format),
		OPTION_TEXT("field-separator", "TEXT", &tally.printer.separator,
			    "Print the fields of `perf stat -x`, with this between them",
			    .letter = 'x'),
		{ 0 },
	};
	g_autoptr(options_t) options = command_options(command, entries);
	g_auto(destination_t) destination = { 0 };

	destination_add_options(&destination, options);
	plan_add_counting_options(&plan, options);
	if (!command_parse(options, &argc, &argv, error))
		return ERROR_USAGE;
	plan.command = argc > 1 ? argv + 1 : NULL;
	plan.command_output_to_stderr =
		format && (!destination.path || !strcmp(destination.path, "-"));
	if (format && tally.printer.separator)
		return fail_usage(error, "-x is a format of its own; leave out --format");
	if (!plan_complete(&plan, error) || !format_parse(format, &tally.printer.format, error) ||
	    !choose_split(&tally, by, error) || !choose_times(&tally, interval, error))
		return ERROR_USAGE;
	if (!plan.command && !plan_has_targets(&plan))
		return fail_usage(error,
				  "nothing to count; give a command after --, or -a, or -p PID");
	if (!destination_open(&destination, error))
		return ERROR_FAILED;

	g_autofree char *subject = describe(&plan);

	tally.printer.subject = subject;
	/* Standard output is the command's, as with `record`. */
	tally.printer.out =
		!destination.path && (tally.printer.separator || (plan.command && !format))
			? stderr
			: destination.stream;
	terminal_use(fileno(tally.printer.out));

	int status = count(&tally, error);

	if (!*error && destination.stream != stdout)
		destination_finish(&destination, error);
	return status;
}

const struct command stat_command = {
	.name = "stat",
	.arguments = "[[--] COMMAND...]",
	.summary = "Count events without sampling, for a command or the system",
	.example = "sepctl stat --runs 10 --preset topdown -- ./benchmark",
	.runs_program = true,
	.run = run,
};
