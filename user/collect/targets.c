#include "collect/targets.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "collect/procfs.h"
#include "system/older_linux.h"
#include "system/rights.h"

bool targets_watch(const struct plan *plan, target_watches *watches, GError **error)
{
	for_each(pid, &plan->pids) {
		int fd = process_watch((pid_t)*pid);

		if (fd < 0 && errno == ESRCH)
			return fail(error, "there is no process %u", *pid);
		if (fd < 0)
			return fail_errno(error,
					  "cannot follow %u (-p takes a process, and -t a thread)",
					  *pid);
		array_push(watches, fd);
	}
	for_each(tid, &plan->tids) {
		uint32_t pid = procfs_process_of(*tid);
		int fd = pid ? process_watch((pid_t)pid) : -1;

		if (fd < 0)
			return fail(error, "there is no thread %u; `ps -eL` lists them", *tid);
		array_push(watches, fd);
	}
	return true;
}

static bool check_cpus(const struct plan *plan, GError **error)
{
	struct cpus online;

	cpus_online(&online);
	for_each_cpu(cpu, &plan->cpus)
		if (!cpus_has(&online, cpu))
			return fail(error,
				    "CPU %u is not online; see /sys/devices/system/cpu/online",
				    cpu);
	return true;
}

bool targets_choose(struct collection *collection, target_watches *watches, GError **error)
{
	const struct plan *plan = collection->plan;

	if (plan->heap)
		return true; /* it needs no perf_event */
	if (!check_cpus(plan, error) || !perf_rights_find(&collection->rights, error))
		return false;
	collection->system_wide = plan->system_wide && collection->rights.per_cpu;
	if (plan->system_wide && !collection->system_wide) {
		if (!plan->shell)
			return fail(
				error,
				"only root may sample %s; run under sudo, or name your own processes with -p",
				plan->user || plan->cgroup ? "by user or cgroup"
							   : "the whole system");
		array_push(&collection->processes, plan->shell);
		note_add(
			collection->recording, "rights",
			"Only the shell that ran `sepctl start`, and what it started, was sampled. Run under sudo to see the whole system.");
	}
	if (!targets_watch(plan, watches, error))
		return false;
	for_each(fd, watches)
		collection_watch(collection, *fd);
	for_each(pid, &plan->pids)
		array_push(&collection->processes, *pid);
	if (collection->processes.count)
		procfs_add_descendants(&collection->processes);
	for_each(tid, &plan->tids) {
		uint32_t pid = procfs_process_of(*tid);

		for_each(known, &collection->processes)
			pid = *known == pid ? 0 : pid;
		if (pid)
			array_push(&collection->processes, pid);
	}
	for_each(pid, &collection->processes)
		if (!collection->system_wide)
			reducer_follow(collection->reducer, *pid, false);
	return true;
}

int targets_living(const target_watches *watches)
{
	for_each(fd, watches)
		if (poll(&(struct pollfd){ .fd = *fd, .events = POLLIN }, 1, 0) != 1)
			return *fd;
	return -1;
}

static bool any_lives(const pid_list *tids)
{
	AS_ROOT;
	struct task_status status;

	for_each(tid, tids)
		if (procfs_read_status(*tid, *tid, &status) && status.state != 'Z')
			return true;
	return false;
}

bool targets_have_ended(const struct plan *plan, const target_watches *watches)
{
	if (plan->tids.count)
		return !any_lives(&plan->tids);
	return watches->count && targets_living(watches) < 0;
}

void targets_free(target_watches *watches)
{
	for_each(fd, watches)
		close(*fd);
	array_free(watches);
}
