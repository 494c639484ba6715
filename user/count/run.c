#include "count/run.h"

#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/launch.h"
#include "collect/targets.h"
#include "system/file.h"

struct runner {
	struct counted_run *run;
	struct launch launch;
	int signals;
	target_watches targets;
};

/* A process of -p that has ended stays readable, so one that has not is waited for. */
static int living_target(const struct runner *runner)
{
	for_each(fd, &runner->targets)
		if (!poll(&(struct pollfd){ *fd, POLLIN }, 1, 0))
			return *fd;
	return -1;
}

static bool is_over(const struct runner *runner)
{
	if (runner->run->plan->command)
		return !runner->launch.pid;
	return runner->run->interrupted || targets_have_ended(&runner->targets);
}

static void take_signals(struct runner *runner)
{
	runner->run->interrupted |= launch_take_signals(&runner->launch, runner->signals) != 0;
}

static void wait_until(struct runner *runner, uint64_t time)
{
	uint64_t left = time - MIN(time, clock_now());
	struct timespec timeout = { (time_t)(left / SECOND), (long)(left % SECOND) };
	struct pollfd news[] = { { runner->signals, POLLIN }, { living_target(runner), POLLIN } };

	if (!is_over(runner))
		ppoll(news, G_N_ELEMENTS(news), time == UINT64_MAX ? NULL : &timeout, NULL);
	take_signals(runner);
	launch_reap(&runner->launch, false);
}

static bool count(struct runner *runner, GError **error)
{
	struct counted_run *run = runner->run;
	const struct plan *plan = run->plan;
	g_auto(counting_t) counting = { plan, runner->launch.pid, run->by_cpu, run->notes };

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
	struct runner runner = { run, .signals = launch_take_over_process(&inheritance) };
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
