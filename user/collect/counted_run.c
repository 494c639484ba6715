#include "collect/counted_run.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/rights.h"
#include "collect/launch.h"

struct runner {
	struct counted_run *run;
	struct launch launch;
	ARRAY(struct pollfd) watches; /* the signals, then the processes of -p */
	uint32_t ended;
};

static void wait_until(struct runner *runner, uint64_t time)
{
	uint64_t left = time - MIN(time, clock_now());
	struct timespec timeout = { (time_t)(left / SECOND), (long)(left % SECOND) };
	struct signalfd_siginfo signal;

	ppoll(runner->watches.items, runner->watches.count, time == UINT64_MAX ? NULL : &timeout,
	      NULL);
	while (read(runner->watches.items->fd, &signal, sizeof(signal)) == sizeof(signal)) {
		if (signal.ssi_signo == SIGCHLD)
			continue;
		runner->run->interrupted = true;
		/* The terminal signals the whole foreground group by itself. */
		if (signal.ssi_code != SI_KERNEL && runner->launch.pid)
			kill(runner->launch.pid, (int)signal.ssi_signo);
	}
	for (uint32_t i = 1; i < runner->watches.count; i++) {
		if (runner->watches.items[i].revents) {
			file_close(&runner->watches.items[i].fd);
			runner->ended++;
		}
	}
	launch_reap(&runner->launch, false);
}

static bool is_over(const struct runner *runner)
{
	const struct plan *plan = runner->run->plan;

	if (plan->command)
		return !runner->launch.pid;
	return runner->run->interrupted || (plan->pids.count && runner->ended == plan->pids.count);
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

static bool watch(struct runner *runner, const sigset_t *signals, GError **error)
{
	array_push(&runner->watches,
		   (struct pollfd){ signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK), POLLIN });
	if (runner->watches.items->fd < 0)
		return fail_errno(error, "cannot wait for signals");
	for_each(pid, &runner->run->plan->pids) {
		array_push(&runner->watches,
			   (struct pollfd){ (int)syscall(SYS_pidfd_open, *pid, 0), POLLIN });
		if (array_last(&runner->watches)->fd < 0)
			return fail_errno(error, "cannot follow process %u", *pid);
	}
	return true;
}

bool counted_run(struct counted_run *run, GError **error)
{
	const struct plan *plan = run->plan;
	g_auto(GStrv) environment =
		plan->as_root ? g_get_environ() : rights_user_environment(g_get_environ());
	struct runner runner = { run };
	struct inheritance inheritance;
	sigset_t signals;

	launch_take_over_process(&inheritance, &signals);

	bool counted = watch(&runner, &signals, error) &&
		       (!plan->command ||
			launch_hold(&runner.launch, plan, environment, &inheritance, error)) &&
		       count(&runner, error);

	while (counted && runner.launch.pid)
		wait_until(&runner, UINT64_MAX);
	launch_reap(&runner.launch, true);
	run->status = runner.launch.status;
	for_each(watched, &runner.watches)
		file_close(&watched->fd);
	array_free(&runner.watches);
	launch_hand_back_process(&inheritance);
	return counted;
}
