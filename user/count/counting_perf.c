#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "collect/perf/set.h"
#include "collect/procfs.h"
#include "count/counting.h"
#include "system/file.h"

/* In place of an event: the time for which a thread ran on a CPU. It precedes their other files. */
#define REFERENCE UINT32_MAX

struct counter_file {
	int fd;
	uint32_t place, event, core_type;
	bool has_reference;
};

/* One thread, or all of them, in one place. */
struct site {
	pid_t tid;
	uint32_t place, cpu;
	unsigned core_type;
	int slots; /* the descriptor that topdown's metrics must be grouped with */
};

static bool starts_at_exec(const struct counting *counting)
{
	return !counting->plan->system_wide && !counting->plan->pids.count;
}

static int open_file(struct counting *counting, const struct site *site, uint32_t event,
		     struct perf_event_attr attr, int leader)
{
	attr.size = sizeof(attr);
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	attr.disabled = leader < 0;
	attr.inherit = site->tid != -1;
	attr.enable_on_exec = leader < 0 && starts_at_exec(counting);

	int fd = perf_open_in_group(&attr, site->tid, (int)site->cpu, leader);

	if (fd >= 0)
		array_push(&counting->files,
			   (struct counter_file){ fd, site->place, event, site->core_type,
						  site->tid != -1 && site->cpu != ANY_CPU });
	return fd;
}

/* A PMU that several CPUs share names those through which it is read. */
static bool is_read_here(const struct event *event, const struct site *site)
{
	g_autofree char *mask =
		event->pmu ? file_text(PMU_DIRECTORY "/%s/cpumask", event->pmu) : NULL;
	struct cpus cpus = { 0 };

	return !mask || site->tid != -1 ||
	       (cpus_parse(&cpus, mask, NULL) && cpus_has(&cpus, site->cpu));
}

static bool explain(struct counting *counting, const struct event *event, GError **error)
{
	bool absent = errno == ENOENT || errno == ENODEV || errno == EOPNOTSUPP;

	if (errno == ESRCH)
		return true;
	if (absent && counting->plan->default_events) {
		counting_note(
			counting,
			"This machine has no PMU that counts the events marked as lacking (most virtual machines have none).");
		return true;
	}
	return fail(
		error, "cannot count %s: %s", event->name,
		absent ? "this machine has no PMU that counts it (most virtual machines have none)"
		: errno == EBUSY ? "the counters are in use by another profiler; stop that one"
		: errno == EINVAL
			? event->pmu
				  ? "the kernel refuses it as given; try with -a, and without :u or :k"
				  : "the kernel refuses it as given; `sepctl events` lists the others"
		: errno == EACCES || errno == EPERM ? "this user may not; run under sudo"
						    : g_strerror(errno));
}

static bool happens_only_in_kernel(const struct event *event)
{
	return event->perf_type == PERF_TYPE_SOFTWARE &&
	       (event->perf_config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
		event->perf_config == PERF_COUNT_SW_CPU_MIGRATIONS);
}

static bool open_event(struct counting *counting, struct site *site, uint32_t number,
		       GError **error)
{
	const struct event *event = &counting->plan->events.items[number];
	uint64_t code = event->on[site->core_type].code;
	struct perf_event_attr attr = {
		.exclude_user = !event->user,
		.exclude_kernel = !event->kernel || (event->user && counting->user_only),
	};

	if ((counting->driver && is_core_event(event)) ||
	    event_is_lacking(event, site->core_type) || !is_read_here(event, site) ||
	    (counting->user_only && happens_only_in_kernel(event)))
		return true;
	event_configure(event, site->core_type, &attr);

	int fd = open_file(counting, site, number, attr,
			   !event->pmu && code_is_metric(code) ? site->slots : -1);

	if (code == SLOTS_CODE && site->slots < 0)
		site->slots = fd;
	return fd >= 0 || explain(counting, event, error);
}

static bool open_site(struct counting *counting, struct site site, GError **error)
{
	const event_list *events = &counting->plan->events;
	struct perf_event_attr reference = { PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY,
					     .exclude_kernel = true };

	if (site.tid != -1 && site.cpu != ANY_CPU &&
	    open_file(counting, &site, REFERENCE, reference, -1) < 0)
		return errno == ESRCH || fail_errno(error, "cannot count for process %d", site.tid);
	for (int metrics = 0; metrics <= 1; metrics++)
		for (uint32_t i = 0; i < events->count; i++)
			if (code_is_metric(events->items[i].on[site.core_type].code) == metrics &&
			    !open_event(counting, &site, i, error))
				return false;
	return true;
}

static bool list_threads(const struct counting *counting, pid_list *threads, GError **error)
{
	const struct plan *plan = counting->plan;
	pid_list processes = { 0 };

	if (!plan->pids.count)
		array_push(threads, plan->system_wide ? (uint32_t)-1 : (uint32_t)counting->child);
	for_each(pid, &plan->pids)
		array_push(&processes, *pid);
	if (processes.count)
		procfs_add_descendants(&processes);
	for_each(pid, &processes)
		procfs_list_threads(*pid, threads);
	array_free(&processes);
	return threads->count || fail(error, "there is no process %u", plan->pids.items[0]);
}

static bool check_rights(struct counting *counting, GError **error)
{
	struct perf_rights rights;

	if (!perf_rights_find(&rights, error))
		return false;
	counting->user_only = !rights.kernel;
	if (counting->user_only)
		counting_note(
			counting,
			"Only user code was counted, so switches and migrations are lacking. Run under sudo to count the kernel too.");
	return rights.per_cpu || !counting->plan->system_wide ||
	       fail(error, "this user may not count the whole system; run under sudo");
}

bool counting_perf_open(struct counting *counting, GError **error)
{
	pid_list threads = { 0 };
	bool opened = check_rights(counting, error) && list_threads(counting, &threads, error);

	for_each(tid, &threads) {
		for (uint32_t place = 0; opened && place < counting->places.count; place++) {
			uint32_t cpu = counting->places.items[place];

			opened = open_site(counting,
					   (struct site){ (pid_t)*tid, place, cpu,
							  processor_type_of(processor_here(), cpu),
							  -1 },
					   error);
		}
	}
	array_free(&threads);
	return opened;
}

void counting_perf_enable(struct counting *counting, bool on)
{
	for_each(file, &counting->files)
		if (!starts_at_exec(counting))
			ioctl(file->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void counting_perf_read(struct counting *counting)
{
	uint64_t time_there = 0;

	for_each(file, &counting->files) {
		struct {
			uint64_t value, enabled, running;
		} got = { 0 };

		if (read(file->fd, &got, sizeof(got)) != sizeof(got))
			continue;
		if (file->event == REFERENCE) {
			time_there = got.running;
			continue;
		}

		const struct event *event = &counting->plan->events.items[file->event];
		struct count *count = counting_at(counting, file->place, file->event);

		/* A thread's event on one CPU counts as enabled while the thread runs on any. */
		if (!event_is_hardware(event))
			got.enabled = got.running;
		else if (file->has_reference)
			got.enabled = MAX(MIN(got.enabled, time_there), got.running);
		count->value += got.value * event_scale(event, file->core_type);
		count->running += got.running;
		count->enabled += got.enabled;
		count->present = true;
	}
}

void counting_perf_close(struct counting *counting)
{
	for_each(file, &counting->files)
		file_close(&file->fd);
	array_free(&counting->files);
}
