#include "count/counting.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/driver/driver.h"
#include "collect/launch.h"
#include "collect/procfs.h"
#include "collect/source.h"
#include "collect/targets.h"
#include "system/cgroup.h"
#include "system/file.h"
#include "system/rights.h"

/* In place of an event: the time for which a thread ran on a CPU. It precedes their other files. */
#define REFERENCE UINT32_MAX

struct counter_file {
	int fd;
	uint32_t position, event, core_type;
	bool has_reference;
};

/* One thread, or all of them, on one CPU or on any. */
struct counter_target {
	pid_t tid;
	uint32_t position, cpu;
	unsigned core_type;
	int slots; /* the descriptor that topdown's metrics must be grouped with */
};

/* A repeated note is kept once. */
static void counting_note(struct counting *counting, const char *text)
{
	if (!g_ptr_array_find_with_equal_func(counting->notes, text, g_str_equal, NULL))
		g_ptr_array_add(counting->notes, g_strdup(text));
}

static bool starts_at_exec(const struct counting *counting)
{
	return !plan_has_targets(counting->plan);
}

static int open_file(struct counting *counting, const struct counter_target *target, uint32_t event,
		     struct perf_event_attr attr, int leader)
{
	attr.size = sizeof(attr);
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	attr.disabled = leader < 0;
	attr.inherit = target->tid != -1 && !counting->plan->tids.count;
	attr.enable_on_exec = leader < 0 && starts_at_exec(counting);

	int fd = counting->plan->cgroup
			 ? perf_open_for_cgroup(&attr, counting->cgroup, (int)target->cpu, leader)
			 : perf_open_in_group(&attr, target->tid, (int)target->cpu, leader);

	if (fd >= 0)
		array_push(&counting->files,
			   (struct counter_file){ fd, target->position, event, target->core_type,
						  target->tid != -1 && target->cpu != ANY_CPU });
	return fd;
}

/* A PMU that several CPUs share names those through which it is read. */
static bool is_read_here(const struct event *event, const struct counter_target *target)
{
	g_autofree char *mask =
		event->pmu ? file_text(PMU_DIRECTORY "/%s/cpumask", event->pmu) : NULL;
	struct cpus cpus = { 0 };

	return !mask || target->tid != -1 ||
	       (cpus_parse(&cpus, mask, NULL) && cpus_has(&cpus, target->cpu));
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

static bool open_event(struct counting *counting, struct counter_target *target, uint32_t number,
		       GError **error)
{
	const struct event *event = &counting->plan->events.items[number];
	uint64_t code = event->on[target->core_type].code;
	struct perf_event_attr attr = {
		.exclude_user = !event->user,
		.exclude_kernel = !event->kernel || (event->user && counting->user_only &&
						     !event_is_tracepoint(event)),
	};

	if ((counting->driver && is_core_event(event)) ||
	    event_is_lacking(event, target->core_type) || !is_read_here(event, target) ||
	    (counting->user_only && happens_only_in_kernel(event)))
		return true;
	event_configure(event, target->core_type, &attr);

	int fd = open_file(counting, target, number, attr,
			   !event->pmu && code_is_metric(code) ? target->slots : -1);

	if (code == SLOTS_CODE && target->slots < 0)
		target->slots = fd;
	return fd >= 0 || explain(counting, event, error);
}

static bool open_target(struct counting *counting, struct counter_target target, GError **error)
{
	const event_list *events = &counting->plan->events;
	struct perf_event_attr reference = { PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY,
					     .exclude_kernel = true };

	if (target.tid != -1 && target.cpu != ANY_CPU &&
	    open_file(counting, &target, REFERENCE, reference, -1) < 0)
		return errno == ESRCH ||
		       fail_errno(error, "cannot count for process %d", target.tid);
	for (int metrics = 0; metrics <= 1; metrics++)
		for (uint32_t i = 0; i < events->count; i++)
			if (code_is_metric(events->items[i].on[target.core_type].code) == metrics &&
			    !open_event(counting, &target, i, error))
				return false;
	return true;
}

static bool list_threads(const struct counting *counting, pid_list *threads, GError **error)
{
	const struct plan *plan = counting->plan;
	pid_list processes = { 0 };

	for_each(tid, &plan->tids)
		array_push(threads, *tid);
	if (!plan->pids.count && !plan->tids.count)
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
	       fail(error, "this user may not count the whole system, or a cgroup; run under sudo");
}

static bool open_cgroup(struct counting *counting, GError **error)
{
	AS_ROOT;
	g_auto(cgroup_t) cgroup = { 0 };
	struct perf_event_attr attr = perf_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);

	if (!cgroup_find(&cgroup, counting->plan->cgroup, error))
		return false;
	counting->cgroup = open(cgroup.directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	AUTO_CLOSE int trial = perf_open_for_cgroup(&attr, counting->cgroup, sched_getcpu(), -1);

	return trial >= 0 ||
	       fail_errno(
		       error,
		       "counting needs a cgroup in perf_event's hierarchy; the kernel refuses %s",
		       cgroup.directory);
}

/* perf_event's part: every event that the driver does not count. */
static bool counting_perf_open(struct counting *counting, GError **error)
{
	pid_list threads = { 0 };
	bool opened = check_rights(counting, error) &&
		      (!counting->plan->cgroup || open_cgroup(counting, error)) &&
		      list_threads(counting, &threads, error);

	for_each(tid, &threads) {
		for (uint32_t position = 0; opened && position < counting->cpus.count; position++) {
			uint32_t cpu = counting->cpus.items[position];

			opened =
				open_target(counting,
					    (struct counter_target){ .tid = (pid_t)*tid,
								     .position = position,
								     .cpu = cpu,
								     .core_type = processor_type_of(
									     processor_here(), cpu),
								     .slots = -1 },
					    error);
		}
	}
	array_free(&threads);
	return opened;
}

static void counting_perf_read(struct counting *counting)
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
		struct count *count = counting_at(counting, file->position, file->event);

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

static bool list_cpus(struct counting *counting, bool each_cpu, GError **error)
{
	const struct plan *plan = counting->plan;
	struct cpus online;

	if (each_cpu) {
		cpus_online(&online);
		for_each_cpu(cpu, &online)
			if (!plan->some_cpus || cpus_has(&plan->cpus, cpu))
				array_push(&counting->cpus, cpu);
	} else {
		array_push(&counting->cpus, ANY_CPU);
	}
	counting->counts = g_new0(struct count, (size_t)counting->cpus.count * plan->events.count);
	return counting->cpus.count || fail(error, "none of the CPUs given with -C is online");
}

static bool open_driver(struct counting *counting, GError **error)
{
	const struct plan *plan = counting->plan;
	struct sep_config config = driver_default_config(plan);
	assignment_list assignments = { 0 };
	/* The driver is told of software events, which it skips, to keep the numbers. */
	g_autofree struct event *items =
		g_memdup2(plan->events.items, plan->events.count * sizeof(*items));
	event_list events = { .items = items, .count = plan->events.count };

	for_each(event, &events)
		event->perf_type = is_core_event(event) ? event->perf_type : PERF_TYPE_SOFTWARE;

	g_autoptr(driver_t) driver = driver_open(error);

	if (driver && driver_check_sole_use(driver, plan, error) &&
	    driver_assign(driver, &events, 0, &assignments, error) &&
	    driver_claim(driver, &config, &assignments, error))
		counting->driver = g_steal_pointer(&driver);
	array_free(&assignments);
	g_prefix_error(error, "the driver cannot be used: ");
	return counting->driver;
}

static void prefer_driver(struct counting *counting)
{
	g_autoptr(GError) error = NULL;

	if (open_driver(counting, &error) || !driver_kernel_found_pmu())
		return;

	g_autofree char *note =
		g_strconcat("Counting through perf_event, since ", error->message, NULL);

	counting_note(counting, note);
}

/* Opens paused, but for a command's counters, which start at its exec. Close in either case. */
static bool counting_open(struct counting *counting, GError **error)
{
	const struct plan *plan = counting->plan;
	bool needs_cores = false;

	for_each(event, &plan->events)
		needs_cores |= is_core_event(event);
	/* The driver counts by CPU, and cannot tell one process from another. */
	if (needs_cores && plan->source == SOURCE_DRIVER && !open_driver(counting, error))
		return false;
	if (needs_cores && plan->source == SOURCE_AUTO && plan->system_wide && !plan->cgroup)
		prefer_driver(counting);
	if (counting->driver && (!plan->system_wide || plan->cgroup))
		counting_note(
			counting,
			"The driver counts all that runs on the CPUs, not one program alone; --source perf follows a program.");
	return list_cpus(counting,
			 counting->by_cpu || counting->driver || plan->system_wide ||
				 plan->some_cpus ||
				 (needs_cores && processor_here()->type_count > 1),
			 error) &&
	       counting_perf_open(counting, error);
}

static bool counting_enable(struct counting *counting, bool on, GError **error)
{
	for_each(file, &counting->files)
		if (!starts_at_exec(counting))
			ioctl(file->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
	return !counting->driver ||
	       driver_command(counting->driver, on ? SEP_CMD_RESUME : SEP_CMD_PAUSE, error);
}

static void read_driver(struct counting *counting, uint32_t position)
{
	const event_list *events = &counting->plan->events;
	uint32_t cpu = counting->cpus.items[position];
	const struct sep_ring_control *control = driver_control(counting->driver, cpu);
	unsigned core_type = processor_type_of(processor_here(), cpu);

	if (control->trouble)
		counting_note(
			counting,
			"Another program changed the counters, or a CPU could not take part, so counts are wrong. Stop other profilers, and count again.");
	for (uint32_t i = 0; i < events->count; i++) {
		const struct event *event = &events->items[i];
		const struct sep_event_total *total = &control->events[i];

		if (is_core_event(event) && !event_is_lacking(event, core_type))
			*counting_at(counting, position, i) = (struct count){
				.value = total->count * event_scale(event, core_type),
				.running = sep_extent(total->running_ns, total->pace),
				.enabled = sep_extent(control->enabled_ns, control->pace),
				.present = true
			};
	}
}

static bool counting_read(struct counting *counting, GError **error)
{
	memset(counting->counts, 0,
	       sizeof(struct count) * counting->cpus.count * counting->plan->events.count);
	if (counting->driver && !driver_command(counting->driver, SEP_CMD_SYNC, error))
		return false;
	for (uint32_t position = 0; counting->driver && position < counting->cpus.count; position++)
		read_driver(counting, position);
	counting_perf_read(counting);
	return true;
}

static void counting_close(struct counting *counting)
{
	for_each(file, &counting->files)
		file_close(&file->fd);
	array_free(&counting->files);
	file_close(&counting->cgroup);
	driver_close(counting->driver);
	array_free(&counting->cpus);
	g_free(counting->counts);
}

typedef struct counting counting_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(counting_t, counting_close)

struct runner {
	struct counted_run *run;
	struct launch launch;
	int signals;
	target_watches targets;
};

static bool is_over(const struct runner *runner)
{
	if (runner->run->plan->command)
		return !runner->launch.pid;
	return runner->run->interrupted || targets_have_ended(runner->run->plan, &runner->targets);
}

static void take_signals(struct runner *runner)
{
	runner->run->interrupted |= launch_take_signals(&runner->launch, runner->signals) != 0;
}

static void wait_until(struct runner *runner, uint64_t time)
{
	/* Nothing announces the end of a thread. */
	if (runner->run->plan->tids.count)
		time = MIN(time, clock_now() + 50 * MILLISECOND);

	uint64_t left = time - MIN(time, clock_now());
	struct timespec timeout = { (time_t)(left / SECOND), (long)(left % SECOND) };
	struct pollfd news[] = { { runner->signals, POLLIN },
				 { targets_living(&runner->targets), POLLIN } };

	if (!is_over(runner))
		ppoll(news, G_N_ELEMENTS(news), time == UINT64_MAX ? NULL : &timeout, NULL);
	take_signals(runner);
	launch_reap(&runner->launch, false);
}

static bool count(struct runner *runner, GError **error)
{
	struct counted_run *run = runner->run;
	const struct plan *plan = run->plan;
	g_auto(counting_t) counting = { .plan = plan,
					.child = runner->launch.pid,
					.by_cpu = run->by_cpu,
					.cgroup = -1,
					.notes = run->notes };

	if (!counting_open(&counting, error) || !counting_enable(&counting, true, error))
		return false;

	uint64_t began = clock_now(), end = plan->duration ? began + plan->duration : UINT64_MAX;
	uint64_t next = run->interval ? began + run->interval : UINT64_MAX;

	take_signals(runner);
	if (plan->command && !launch_release(&runner->launch, plan, error))
		return false;
	for (bool last = false; !last;) {
		wait_until(runner, MIN(next, end));

		uint64_t now = clock_now();

		last = is_over(runner) || now >= end;
		if (!last && now < next)
			continue;
		if ((last && !counting_enable(&counting, false, error)) ||
		    !counting_read(&counting, error))
			return false;
		run->take(run->context, &counting, now - began);
		while (!last && next <= now)
			next += run->interval;
	}
	return true;
}

bool counted_run(struct counted_run *run, GError **error)
{
	const struct plan *plan = run->plan;
	g_auto(GStrv) environment = launch_environment(plan);
	struct inheritance inheritance;
	struct runner runner = { .run = run, .signals = launch_take_over_process(&inheritance) };
	bool counted = (runner.signals >= 0 || fail_errno(error, "cannot wait for signals")) &&
		       targets_watch(plan, &runner.targets, error) &&
		       (!plan->command ||
			launch_hold(&runner.launch, plan, environment, &inheritance, error)) &&
		       count(&runner, error);

	while (counted && runner.launch.pid)
		wait_until(&runner, UINT64_MAX);
	launch_reap(&runner.launch, true);
	run->status = runner.launch.status;
	/* One that is still pending would end this process once it is unblocked. */
	take_signals(&runner);
	run->signal = runner.launch.signal;
	file_close(&runner.signals);
	targets_free(&runner.targets);
	launch_hand_back_process(&inheritance);
	return counted;
}
