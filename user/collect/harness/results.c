#include "collect/harness/results.h"

#include "base/clock.h"
#include "collect/launch.h"
#include "elf/file.h"

#define REAL "([0-9][0-9.]*(?:e[-+]?[0-9]+)?)"
#define UNIT "(ps|ns|us|\xc2\xb5s|ms|s|min)"

/* `groups` are those of the pattern, from 1. */
typedef void line_taker(struct results *results, char **groups, const struct output_line *line);

static double nanoseconds_in(const char *unit)
{
	return *unit == 'p'	      ? 1e-3
	       : *unit == 'n'	      ? 1
	       : *unit == 's'	      ? 1e9
	       : !strcmp(unit, "ms")  ? 1e6
	       : !strcmp(unit, "min") ? 6e10
				      : 1e3;
}

static double number(const char *text)
{
	return g_ascii_strtod(text, NULL);
}

static void name_pending(struct results *results, char *name)
{
	g_free(results->pending.benchmark);
	results->pending.benchmark = name;
	results->pending.iteration = 0;
}

static void add_result(struct results *results, struct result result)
{
	if (!result.benchmark || !(result.iteration > 0 && result.iteration < 1e15) ||
	    !(result.length < 1e18))
		return;
	result.benchmark = g_strdup(result.benchmark);
	results->harness = result.harness;
	array_push(&results->found, result);
}

/* For a harness that prints a result as soon as it has measured it, with nothing before. */
static void add_just_measured(struct results *results, struct result result, uint64_t now)
{
	struct result *last = results->found.count ? array_last(&results->found) : NULL;

	result.from = results->last_result;
	result.to = results->last_result = now;
	if (!last || result.to - result.from >= result.length / 2) {
		add_result(results, result);
	} else if (!g_strcmp0(last->benchmark, result.benchmark) && result.iteration > 0) {
		/* Repetitions are printed together. */
		last->iteration =
			(last->length + result.length) /
			(last->length / last->iteration + result.length / result.iteration);
		last->length += result.length;
	} else {
		/* It cannot have run since the last: something holds the output back. */
		last->from = last->to;
		result.from = result.to;
		add_result(results, result);
	}
}

static bool shuffles_benchmarks(const struct plan *plan)
{
	g_autofree char *words = g_strjoinv(" ", plan->command);

	return g_regex_match_simple("random_interleaving(?!=(false|0))", words,
				    G_REGEX_CASELESS | G_REGEX_RAW, 0) ||
	       g_getenv("BENCHMARK_ENABLE_RANDOM_INTERLEAVING");
}

static bool is_statistic_of(const char *name, const char *benchmark)
{
	return g_str_has_prefix(name, benchmark) && name[strlen(benchmark)] == '_';
}

/*
 * A benchmark may be called "x_mean" too. But statistics have the number of repetitions in place of
 * iterations, and follow those, or one another, at once.
 */
static bool take_statistic(struct results *results, const char *name, double iterations,
			   uint64_t now)
{
	struct result *last = results->found.count ? array_last(&results->found) : NULL;

	if (!last || iterations < 2)
		return false;
	/* A second mean is the next benchmark's. */
	if (iterations == results->repetitions && is_statistic_of(name, last->benchmark) &&
	    !(results->has_statistics && g_str_has_suffix(name, "_mean")))
		return results->has_statistics = true;

	size_t stem = strlen(name) - strlen("_median");

	if (!g_str_has_suffix(name, "_median") || strncmp(name, last->benchmark, stem) ||
	    strcmp(last->benchmark + stem, "_mean") || iterations != results->last_iterations ||
	    now - results->last_result > MAX(last->length / 2, 10.0 * MILLISECOND))
		return false;
	/* Only statistics are printed, and they do not say when it ran. */
	last->benchmark[stem] = '\0';
	last->from = last->to;
	results->repetitions = iterations;
	return results->has_statistics = true;
}

static void add_google(struct results *results, char *name, double iteration, double iterations,
		       uint64_t now)
{
	const char *threads = strstr(name, "/threads:");

	if (!iteration || take_statistic(results, name, iterations, now))
		return;

	bool repeats =
		results->found.count && !strcmp(array_last(&results->found)->benchmark, name);

	results->repetitions = repeats ? results->repetitions + 1 : 1;
	results->last_iterations = iterations;
	results->has_statistics = false;
	if (strstr(name, "/manual_time") || shuffles_benchmarks(results->plan)) {
		results->last_result = now;
		add_result(results,
			   (struct result){ name, HARNESS_GOOGLE, now, now, 0, iteration });
		return;
	}
	/* Some versions add up the threads' times, so only this much is sure to be in the run. */
	if (threads)
		iterations /= MAX(number(threads + strlen("/threads:")), 1);
	add_just_measured(results,
			  (struct result){ name, HARNESS_GOOGLE, .length = iterations * iteration,
					   .iteration = iteration },
			  now);
}

static void google_heading(struct results *results, char **groups, const struct output_line *line)
{
	results->harness = HARNESS_GOOGLE;
}

static void google_row(struct results *results, char **groups, const struct output_line *line)
{
	add_google(results, groups[1], number(groups[2]) * nanoseconds_in(groups[3]),
		   number(groups[4]), line->ended);
}

static void google_csv(struct results *results, char **groups, const struct output_line *line)
{
	add_google(results, groups[1], number(groups[3]) * nanoseconds_in(groups[4]),
		   number(groups[2]), line->ended);
}

static void google_json(struct results *results, char **groups, const struct output_line *line)
{
	if (!strcmp(groups[1], "name"))
		name_pending(results, g_strcompress(groups[2]));
	else if (!strcmp(groups[1], "iterations"))
		results->iterations = number(groups[2]);
	else if (!strcmp(groups[1], "real_time"))
		results->pending.iteration = number(groups[2]);
	else if (results->pending.benchmark)
		add_google(results, results->pending.benchmark,
			   results->pending.iteration * nanoseconds_in(groups[2]),
			   results->iterations, line->ended);
}

static void go_package(struct results *results, char **groups, const struct output_line *line)
{
	g_free(results->package);
	results->package = g_strconcat(results->packages++ ? groups[1] : NULL, ".", NULL);
}

/* Go adds the number of CPUs to a name. The usual number is no part of what is compared. */
static void go_name(struct results *results, char **groups, const struct output_line *line)
{
	g_autofree char *usual = g_strdup_printf("-%u", results->usual_cpus);
	g_autofree char *printed = g_strconcat(results->package ?: "", groups[1], NULL);
	g_autofree char *bare = g_strndup(
		printed, strlen(printed) - (g_str_has_suffix(printed, usual) ? strlen(usual) : 0));

	/* Under -cpu, one name comes with several numbers, and 1 is left unsaid. */
	g_datalist_set_data_full(
		&results->first_printed, bare,
		g_strdup(g_datalist_get_data(&results->first_printed, bare) ?: printed), g_free);
	if (!strcmp(printed, g_datalist_get_data(&results->first_printed, bare)))
		name_pending(results, g_steal_pointer(&bare));
	else
		name_pending(results,
			     g_strconcat(printed, strcmp(printed, bare) ? NULL : "-1", NULL));
}

static void go_result(struct results *results, char **groups, const struct output_line *line)
{
	add_just_measured(results,
			  (struct result){ results->pending.benchmark, HARNESS_GO,
					   .length = number(groups[1]) * number(groups[2]),
					   .iteration = number(groups[2]) },
			  line->ended);
}

/* On a terminal such a line is ended only by the next, so its beginning counts. */
static void criterion_phase(struct results *results, char **groups, const struct output_line *line)
{
	name_pending(results, g_strdup(groups[1]));
	results->pending.harness = HARNESS_CRITERION;
	results->pending.to = line->began;
	if (*groups[2] == 'C')
		results->pending.from = line->began;
}

static void criterion_result(struct results *results, char **groups, const struct output_line *line)
{
	results->pending.iteration = number(groups[1]) * nanoseconds_in(groups[2]);
	results->pending.from = results->pending.from ?: results->pending.to;
	if (results->pending.harness == HARNESS_CRITERION)
		add_result(results, results->pending);
	name_pending(results, NULL);
	results->pending.from = 0;
}

/* Rust's own harness prints this, and Criterion can. Neither says when it measured. */
static void rust_result(struct results *results, char **groups, const struct output_line *line)
{
	g_auto(GStrv) thousands = g_strsplit(groups[2], ",", -1);
	g_autofree char *digits = g_strjoinv("", thousands);

	add_result(results, (struct result){ groups[1], HARNESS_CRITERION, line->ended, line->ended,
					     0, number(digits) });
}

static void pytest_heading(struct results *results, char **groups, const struct output_line *line)
{
	results->harness = HARNESS_PYTEST;
}

static void jmh_name(struct results *results, char **groups, const struct output_line *line)
{
	name_pending(results, *groups[1] == 'B' ? g_strdup(groups[2])
						: g_strjoin(" ", results->pending.benchmark,
							    groups[2], NULL));
}

/* The line begins with the iteration, and ends with it. Its decimal sign is the locale's. */
static void jmh_result(struct results *results, char **groups, const struct output_line *line)
{
	double score = number(g_strdelimit(groups[1], ",", '.'));

	add_result(results, (struct result){ results->pending.benchmark, HARNESS_JMH, line->began,
					     line->ended, 0,
					     *groups[2] ? score * nanoseconds_in(groups[2])
							: nanoseconds_in(groups[3]) / score });
}

/* "1,234,567", "1_000", "2.5", "12k" or "1.5M". */
static double amount(const char *text)
{
	g_auto(GStrv) parts = g_strsplit_set(text, ",_' ", -1);
	g_autofree char *digits = g_strjoinv("", parts);
	char *end;
	double value = g_ascii_strtod(digits, &end);

	value *= g_ascii_tolower(*end) == 'k' ? 1e3 : *end == 'M' ? 1e6 : *end == 'G' ? 1e9 : 1;
	return value > 0 && value < MOST_WORK ? value : 0;
}

static void requests(struct results *results, char **groups, const struct output_line *line)
{
	if (results->plan->command_is_load && !results->plan->work_pattern)
		results->work += amount(groups[1]);
}

static void mention_before(struct results *results, char **groups, const struct output_line *line)
{
	results->mentioned = amount(groups[1]);
	results->mentioned_as = g_intern_string(groups[2]);
}

static void mention_after(struct results *results, char **groups, const struct output_line *line)
{
	mention_before(results, (char *[]){ NULL, groups[2], groups[1] }, line);
}

#define COUNTED "(iterations|iters|loops|ops|operations|requests|transactions|repetitions)"
#define COUNT "([0-9][0-9,_]*+)(?!\\.[0-9])"

static const struct {
	enum harness after; /* it counts only once this harness has shown itself */
	const char *pattern;
	line_taker *take;
} forms[] = {
	{ 0,
	  "^Benchmark +Time +CPU +Iterations|^name,iterations,real_time,|^ +\"library_build_type\":",
	  google_heading },
	{ HARNESS_GOOGLE, "^(\\S.*?) +" REAL " " UNIT " +\\S+ \\S+ +([0-9]+)", google_row },
	{ HARNESS_GOOGLE, "^\"(.*)\",([0-9]+)," REAL ",[^,]*," UNIT ",", google_csv },
	{ HARNESS_GOOGLE, "^ +\"(name|iterations|real_time|time_unit)\": \"?(.*?)\"?,?$",
	  google_json },
	{ 0, "^pkg: (\\S+)$", go_package },
	{ 0, "^(Benchmark\\S*) *\t", go_name },
	{ 0, "(?:^|\t) *([0-9]+)\t *" REAL " ns/op", go_result },
	{ 0, "^Benchmarking (.*): (Collecting [0-9]+ samples|Analyzing)", criterion_phase },
	{ 0, "time: +\\[[0-9.]+ \\S+ " REAL " " UNIT " ", criterion_result },
	{ 0, "^test (.*?) +\\.\\.\\. bench: +([0-9,.]+) ns/iter", rust_result },
	{ 0, "^-* ?benchmark.*: [0-9]+ tests ?-*$", pytest_heading },
	{ 0, "^# (Benchmark|Parameters): (.*)", jmh_name },
	{ 0, "^Iteration +[0-9]+: ([0-9.,]+) .*?(?:" UNIT "/op|ops/" UNIT ")$", jmh_result },
	/* wrk and redis-benchmark; ab; pgbench. */
	{ 0, "^ *([0-9]+) requests (?:completed )?in ", requests },
	{ 0, "^(?:Complete requests|number of transactions actually processed): +([0-9]+)",
	  requests },
	{ 0, "(?i)(?<![\\w.])" COUNT " +" COUNTED "\\b(?!/| per| a sec)", mention_before },
	{ 0, "(?i)\\b" COUNTED " *[:=] *" COUNT, mention_after },
};

/* NULL unless it matches. */
static GStrv groups_of(const GRegex *pattern, const char *text)
{
	g_autoptr(GMatchInfo) match = NULL;

	return g_regex_match(pattern, text, 0, &match) ? g_match_info_fetch_all(match) : NULL;
}

void results_read(struct results *results, const struct output_line *line)
{
	const GRegex *work = results->plan->work_pattern;
	g_auto(GStrv) stated = work ? groups_of(work, line->text) : NULL;

	if (stated && stated[1])
		results->work = amount(stated[1]);
	if (!results->patterns) {
		results->patterns = g_new(GRegex *, G_N_ELEMENTS(forms));
		for (size_t i = 0; i < G_N_ELEMENTS(forms); i++)
			results->patterns[i] = g_regex_new(forms[i].pattern,
							   G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
	}
	for (size_t i = 0; !work && i < G_N_ELEMENTS(forms); i++) {
		g_auto(GStrv) groups = !forms[i].after || forms[i].after == results->harness
					       ? groups_of(results->patterns[i], line->text)
					       : NULL;

		if (groups)
			forms[i].take(results, groups, line);
	}
}

void results_free(struct results *results)
{
	for_each(result, &results->found)
		g_free(result->benchmark);
	array_free(&results->found);
	for (size_t i = 0; results->patterns && i < G_N_ELEMENTS(forms); i++)
		g_regex_unref(results->patterns[i]);
	g_free(results->patterns);
	g_free(results->pending.benchmark);
	g_free(results->package);
	g_datalist_clear(&results->first_printed);
}

static bool links_google_benchmark(const char *path)
{
	static const char symbol[] = "_ZN9benchmark5State16StartKeepRunningEv";
	static const char *const tables[] = { ".dynstr", ".strtab" };
	struct elf_file *file = path ? elf_file_open(path, NULL) : NULL;
	bool found = false;
	GElf_Shdr header;

	for (size_t i = 0; file && !found && i < G_N_ELEMENTS(tables); i++) {
		const uint8_t *names =
			elf_file_section(file, tables[i], &header)
				? elf_file_read(file, header.sh_offset, header.sh_size)
				: NULL;

		found = names && memmem(names, header.sh_size, symbol, strlen(symbol));
	}
	elf_file_close(file);
	return found;
}

enum harness harness_of_command(const struct plan *plan, bool surely)
{
	static const char *const lines[HARNESSES] = {
		[HARNESS_GO] = "(^|/)go test .*-bench\\b| --?test\\.bench\\b",
		[HARNESS_CRITERION] = "(^|/)cargo (\\+\\S+ )?bench\\b|/deps/\\S+ .*--bench\\b",
		[HARNESS_PYTEST] = "\\bpy\\.?test\\b.* --benchmark-",
		[HARNESS_JMH] = "(^|/)java .*(org\\.openjdk\\.jmh\\.Main|(benchmarks|-jmh)\\.jar)",
	};
	g_autofree char *words = g_strjoinv(" ", plan->command);
	g_autofree char *program = launch_find_program(plan, plan->command[0]);

	for (enum harness harness = 0; harness < HARNESSES; harness++)
		if (lines[harness] && g_regex_match_simple(lines[harness], words, G_REGEX_RAW, 0))
			return harness;
	/* These two are given settings, which do no harm to another. */
	if (surely && strstr(words, "pytest"))
		return HARNESS_PYTEST;
	if (surely && g_regex_match_simple("\\b(java|mvnw?|gradlew?) ", words, G_REGEX_RAW, 0))
		return HARNESS_JMH;
	return links_google_benchmark(program) ? HARNESS_GOOGLE : HARNESS_NONE;
}
