#include "collect/harness/watch.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/parallel.h"
#include "collect/harness/relay.h"
#include "collect/jit/settings.h"

/* Lines wait to be read, so that the command does not wait for them. */
enum { MOST_LINES_WAITING = 100000 };

extern const struct embedded embedded_pytest_plugin;

struct work_watch {
	struct relay *relay;
	GMutex lock; /* of the next two */
	GQueue waiting; /* of struct output_line, each with its text */
	struct results results;
	uint32_t saved; /* results */
	struct jit_settings plugin;
};

static void read_oldest(struct work_watch *watch, bool wanted)
{
	g_autofree struct output_line *line = g_queue_pop_head(&watch->waiting);

	if (wanted)
		results_read(&watch->results, line);
}

static void take_line(void *context, const struct output_line *line)
{
	struct work_watch *watch = context;
	const struct plan *plan = watch->results.plan;
	struct output_line *copy = g_malloc(sizeof(*copy) + strlen(line->text) + 1);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&watch->lock);

	*copy = (struct output_line){ strcpy((char *)(copy + 1), line->text), line->began,
				      line->ended };
	g_queue_push_tail(&watch->waiting, copy);
	/* So much output from something that is not known to state its work is data. */
	if (watch->waiting.length > MOST_LINES_WAITING)
		read_oldest(watch, plan->harness || plan->work_pattern);
}

static void write_text(struct jit_settings *settings, const char *name, const char *text)
{
	g_free(jit_settings_write(settings, name,
				  &(struct embedded){ .bytes = text, .size = strlen(text) }));
}

/*
 * pytest-benchmark prints nothing until the end, so a plugin notes when each round ran. pytest
 * finds it as a package on the path: one that does not see that path runs as ever.
 */
static void offer_plugin(struct jit_settings *settings, struct collection *collection)
{
	if (!jit_settings_make_directory(settings) || strchr(settings->directory, ':'))
		return;

	const char *given = g_environ_getenv(collection->environment, "PYTHONPATH") ?: "";
	g_autofree char *directory = g_build_filename(settings->directory, "python", NULL);
	g_autofree char *package = g_build_filename(directory, "sepctl-1.dist-info", NULL);
	g_autofree char *path = g_strconcat(given, *given ? ":" : "", directory, NULL);

	if (g_mkdir_with_parents(package, 0755))
		return;
	write_text(settings, "python/__pycache__", "");
	write_text(settings, "python/sepctl-1.dist-info/METADATA", "Name: sepctl\nVersion: 1\n");
	write_text(settings, "python/sepctl-1.dist-info/entry_points.txt",
		   "[pytest11]\nsepctl = sep_rounds\n");
	g_free(jit_settings_write(settings, "python/sep_rounds.py", &embedded_pytest_plugin));
	collection->environment =
		g_environ_setenv(collection->environment, "PYTHONPATH", path, TRUE);
}

/* A line is "FROM TO ITERATION NAME", in nanoseconds. */
static void read_rounds(struct work_watch *watch)
{
	g_autofree char *path = g_build_filename(watch->plugin.side_path, "rounds", NULL);
	g_autofree char *text = NULL;
	g_auto(GStrv) lines =
		g_file_get_contents(path, &text, NULL, NULL) ? g_strsplit(text, "\n", -1) : NULL;

	for (char **line = lines; line && *line; line++) {
		struct result result = { .harness = HARNESS_PYTEST };
		char *rest = *line;

		result.from = g_ascii_strtoull(rest, &rest, 10);
		result.to = g_ascii_strtoull(rest, &rest, 10);
		result.iteration = g_ascii_strtod(rest, &rest);
		if (*rest != ' ' || !(result.iteration > 0 && result.iteration < 1e15))
			continue;
		result.benchmark = g_strdup(rest + 1);
		watch->results.harness = HARNESS_PYTEST;
		array_push(&watch->results.found, result);
	}
}

struct work_watch *work_watch_open(struct collection *collection, int streams[3], GError **error)
{
	struct work_watch *watch = g_new0(struct work_watch, 1);

	watch->results = (struct results){ .plan = collection->plan,
					   .usual_cpus = parallel_width(),
					   .last_result = clock_now() };
	watch->plugin.side = watch->plugin.keeper = -1;
	if (collection->plan->harness == HARNESS_PYTEST)
		offer_plugin(&watch->plugin, collection);
	watch->relay = relay_open(streams, take_line, watch, error);
	if (!watch->relay)
		g_clear_pointer(&watch, work_watch_close);
	return watch;
}

static void save_result(struct recording *recording, const struct result *result)
{
	uint64_t origin = recording->info.origin;
	/* Rows are kept in order, even where harnesses ran side by side. */
	uint64_t earliest = origin + array_last(&recording->measurements)->to;
	uint64_t to = MAX(result->to, earliest), from = MAX(result->from, origin);

	array_push(
		&recording->measurements,
		(struct measurement){ .to = to - origin,
				      .from = (result->to < earliest ? to : MIN(from, to)) - origin,
				      .length = result->length,
				      .picoseconds = ceil(result->iteration * 1000),
				      .benchmark = recording_string(recording, result->benchmark),
				      .harness = result->harness });
}

void work_watch_save(struct work_watch *watch, struct recording *recording, bool last)
{
	const struct results *results = &watch->results;
	struct run_work *work = &recording->info.work;

	if (last)
		relay_catch_up(watch->relay);

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&watch->lock);

	while (watch->waiting.length && (last || results->plan->harness))
		read_oldest(watch, true);
	if (last && watch->plugin.side_path)
		read_rounds(watch);
	while (watch->saved + !last < results->found.count)
		save_result(recording, &results->found.items[watch->saved++]);
	if (!last)
		return;
	if (results->work)
		work->thousandths = ceil(1000 * results->work);
	work->harness = results->harness;
	work->mentioned = results->mentioned;
	work->mentioned_as = results->mentioned_as ?: "";
}

void work_watch_close(struct work_watch *watch)
{
	if (watch->relay)
		relay_close(watch->relay);
	if (watch->plugin.directory)
		jit_settings_withdraw(&watch->plugin, false);
	results_free(&watch->results);
	g_queue_clear_full(&watch->waiting, g_free);
	g_mutex_clear(&watch->lock);
	g_free(watch);
}
