#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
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

static uint64_t children_time(void)
{
	struct rusage usage;

	getrusage(RUSAGE_CHILDREN, &usage);
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND +
	       (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * MICROSECOND;
}

static bool enable(struct source *source, bool on, GError **error)
{
	struct watcher *watcher = (struct watcher *)source;
	uint64_t sign = on ? -1 : 1;

	if (on == watcher->on)
		return true;
	if (on)
		load_begin(&watcher->times);
	watcher->watched += sign * clock_now();
	watcher->collector_time += sign * clock_read(CLOCK_PROCESS_CPUTIME_ID);
	if (!on)
		load_end(&watcher->times);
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

static json_t *siblings_of(uint32_t cpu)
{
	g_autofree char *list =
		file_text("/sys/devices/system/cpu/cpu%u/topology/thread_siblings_list", cpu);
	json_t *siblings = json_array();
	struct cpus core;

	if (list && cpus_parse(&core, list, NULL))
		for_each_cpu(sibling, &core)
			if (sibling != cpu)
				json_array_append_new(siblings, json_integer(sibling));
	return siblings;
}

static json_t *cpus_json(const cpu_times *times, int *busiest)
{
	json_t *cpus = json_array();

	for_each(time, times) {
		int cpu = time - times->items;

		if (time->busy > times->items[*busiest].busy)
			*busiest = cpu;
		if (time->busy || time->stolen)
			json_array_append_new(cpus, json_pack("{si sI sI so}", "cpu", cpu, "busy",
							      (json_int_t)time->busy, "stolen",
							      (json_int_t)time->stolen, "siblings",
							      siblings_of(cpu)));
	}
	return cpus;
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

static void set_number(json_t *object, const char *key, uint64_t number)
{
	json_object_set_new(object, key, json_integer(number));
}

static void finish(struct source *source, struct collection *collection)
{
	struct watcher *watcher = (struct watcher *)source;
	json_t *conditions = json_object();
	uint64_t migrations, command_time = children_time() - watcher->children_time;
	int busiest = 0;

	enable(source, false, NULL);
	json_object_set_new(conditions, "cpus", cpus_json(&watcher->times, &busiest));
	read_frequency(watcher, busiest);
	json_object_set_new(conditions, "settings", settings_json(watcher, busiest));
	set_number(conditions, "watched", watcher->watched);
	set_number(conditions, "collector_time", watcher->collector_time);
	if (watcher->outlived_child && !collection->plan->paused && watcher->periods == 1) {
		set_number(conditions, "elapsed", watcher->watched);
		if (!collection->system_wide)
			set_number(conditions, "command_time", command_time);
	}
	if (read(watcher->migrations, &migrations, sizeof(migrations)) == sizeof(migrations))
		set_number(conditions, "migrations", migrations);
	if (watcher->readings)
		set_number(conditions, "kilohertz", watcher->kilohertz_sum / watcher->readings);
	json_object_set_new(collection->recording->facts, "conditions", conditions);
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
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_CPU_MIGRATIONS,
					.disabled = true,
					.enable_on_exec = true,
					.inherit = true };

	return perf_open(&attr, child, -1);
}

static char *allowed_cpus(pid_t child)
{
	static const char label[] = "\nCpus_allowed_list:\t";
	g_autofree char *status = file_text("/proc/%d/status", child);
	const char *list = status ? strstr(status, label) : NULL;

	return list ? g_strndup(list + strlen(label), strcspn(list + strlen(label), "\n")) : NULL;
}

struct source *conditions_open(struct collection *collection, GError **error)
{
	static const struct source_ops ops = {
		.enable = enable, .drain = drain, .finish = finish, .close = close_watcher
	};
	struct watcher *watcher = g_new(struct watcher, 1);

	*watcher = (struct watcher){
		.source.ops = &ops,
		.child = collection->child,
		.children_time = children_time(),
		.migrations = collection->child ? count_migrations(collection->child) : -1,
		.pinning = collection->child ? allowed_cpus(collection->child) : NULL,
		.next_reading = clock_now() + SECOND / 10,
	};
	return &watcher->source;
}
