#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "collect/procfs.h"
#include "collector/sources.h"
#include "machine/load.h"
#include "machine/noise.h"
#include "system/file.h"

/* Opening costs one counter and one reading of /proc/stat; the rest waits for the end. */
struct watcher {
	struct source source;
	pid_t child;
	bool on, outlived_child;
	unsigned periods; /* between pauses */
	uint64_t watched, collector_time, children_time;
	cpu_times times;
	int migrations; /* a counter, or -1 */
	char *pinning;
	uint64_t next_reading, kilohertz_sum, readings;
};

static bool enable(struct source *source, bool on, GError **error)
{
	struct watcher *watcher = (struct watcher *)source;
	uint64_t sign = on ? -1 : 1;

	g_assert(on != watcher->on);
	if (on)
		load_add(&watcher->times, -1);
	watcher->watched += sign * clock_now();
	watcher->collector_time += sign * clock_read(CLOCK_PROCESS_CPUTIME_ID);
	if (!on)
		load_add(&watcher->times, 1);
	watcher->outlived_child = watcher->child && kill(watcher->child, 0) && errno == ESRCH;
	watcher->on = on;
	watcher->periods += on;
	return true;
}

static void read_frequency(struct watcher *watcher, int cpu)
{
	g_autofree char *text =
		file_text("/sys/devices/system/cpu/cpu%d/cpufreq/scaling_cur_freq", cpu);

	if (text) {
		watcher->kilohertz_sum += g_ascii_strtoull(text, NULL, 10);
		watcher->readings++;
	}
}

static void drain(struct source *source, struct collection *collection)
{
	struct watcher *watcher = (struct watcher *)source;
	struct task_status status;

	if (!collection->child || !watcher->on || clock_now() < watcher->next_reading)
		return;
	if (procfs_read_status(collection->child, collection->child, &status))
		read_frequency(watcher, (int)status.cpu);
	/* Where the first reading fails, so would the rest. */
	watcher->next_reading = watcher->readings ? clock_now() + SECOND : UINT64_MAX;
}

/* Returns the busiest. */
static int describe_cpus(struct run_conditions *conditions, const cpu_times *times)
{
	int busiest = 0;

	for_each(time, times) {
		int cpu = time - times->items;
		struct cpu_load load = { .cpu = cpu, .busy = time->busy, .stolen = time->stolen };
		struct cpus core;

		if (time->busy > times->items[busiest].busy)
			busiest = cpu;
		if (!time->busy && !time->stolen)
			continue;

		g_autofree char *list = file_text(
			"/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);

		if (list && cpus_parse(&core, list, NULL))
			for_each_cpu(sibling, &core)
				if (sibling != load.cpu)
					array_push(&load.siblings, sibling);
		array_push(&conditions->cpus, load);
	}
	return busiest;
}

static json_t *settings_json(const struct watcher *watcher, int cpu)
{
	json_t *settings = json_object();

	for (enum noise noise = 0; noise < NOISE_COUNT; noise++) {
		g_autofree char *state = noise_state(noise, cpu, NULL);

		if (state)
			json_object_set_new(settings, noise_sources[noise].key, json_text(state));
	}
	if (watcher->pinning)
		json_object_set_new(settings, "pinning", json_text(watcher->pinning));
	return settings;
}

static void finish(struct source *source, struct collection *collection)
{
	struct watcher *watcher = (struct watcher *)source;
	struct run_conditions *conditions = &collection->recording->info.conditions;
	int busiest = describe_cpus(conditions, &watcher->times);

	g_assert(!watcher->on);
	read_frequency(watcher, busiest);
	conditions->settings = settings_json(watcher, busiest);
	conditions->watched = watcher->watched;
	conditions->collector_time = watcher->collector_time;
	if (watcher->outlived_child && !collection->plan->paused && watcher->periods == 1) {
		conditions->elapsed = watcher->watched;
		if (!collection->system_wide && !collection->plan->command_is_load)
			conditions->command_time = load_of_children().busy - watcher->children_time;
	}
	conditions->has_migrations =
		read(watcher->migrations, &conditions->migrations, sizeof(uint64_t)) > 0;
	conditions->kilohertz = watcher->kilohertz_sum / MAX(watcher->readings, 1);
}

static void close_watcher(struct source *source)
{
	struct watcher *watcher = (struct watcher *)source;

	file_close(&watcher->migrations);
	array_free(&watcher->times);
	g_free(watcher->pinning);
	g_free(watcher);
}

/* Migrations happen in the kernel, so counting them needs the right to sample it. */
static int count_migrations(pid_t child)
{
	struct perf_event_attr attr =
		perf_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS);

	attr.enable_on_exec = attr.inherit = true;
	return perf_open(&attr, child, -1);
}

struct source *conditions_open(struct collection *collection, GError **error)
{
	static const struct source_ops ops = {
		.enable = enable, .drain = drain, .finish = finish, .close = close_watcher
	};
	g_autofree char *status = file_text("/proc/%d/status", collection->child);
	struct watcher *watcher = g_new(struct watcher, 1);

	*watcher = (struct watcher){
		.source.ops = &ops,
		.child = collection->child,
		.children_time = load_of_children().busy,
		.migrations = collection->child ? count_migrations(collection->child) : -1,
		.pinning = text_line_value(status, "Cpus_allowed_list:\t"),
		.next_reading = clock_now() + SECOND / 10,
	};
	return &watcher->source;
}
