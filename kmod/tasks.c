// SPDX-License-Identifier: GPL-2.0
#include <linux/binfmts.h>
#include <linux/tracepoint.h>

#include "pmu/call_stack.h"
#include "pmu/lbr.h"
#include "pmu/pebs.h"
#include "tasks.h"

struct probe {
	const char *name;
	void *function;
	struct tracepoint *tracepoint;
	bool registered;
};

/* The scheduler has interrupts off, and @prev is still the current task. */
static void on_switch(void *data, bool preempt, struct task_struct *prev, struct task_struct *next,
		      unsigned int state)
{
	struct sep_cpu *cpu = this_cpu_read(sep_nmi.cpu);

	if (!cpu)
		return;
	if (!(cpu->wanted & SEP_WANT_CALL_STACK)) {
		sep_pebs_flush(cpu);
		return;
	}
	WRITE_ONCE(cpu->leaving, prev);
	barrier();
	if (cpu->loaded)
		sep_call_stack_switch(cpu, prev, next);
}

/* The old program's calls will never return. */
static void on_exec(void *data, struct task_struct *task, pid_t old_pid, struct linux_binprm *file)
{
	struct sep_cpu *cpu;
	unsigned long flags;

	local_irq_save(flags);
	cpu = this_cpu_read(sep_nmi.cpu);
	if (cpu && cpu->wanted & SEP_WANT_CALL_STACK)
		sep_lbr_write(&cpu->pmu, NULL, 0);
	local_irq_restore(flags);
}

static struct probe switch_probe = { .name = "sched_switch", .function = on_switch };
static struct probe exec_probe = { .name = "sched_process_exec", .function = on_exec };

/* These tracepoints are not exported. */
static void match(struct tracepoint *tracepoint, void *data)
{
	struct probe *probe = data;

	if (!strcmp(tracepoint->name, probe->name))
		probe->tracepoint = tracepoint;
}

static int attach(struct probe *probe)
{
	int error = -EOPNOTSUPP;

	WARN_ON_ONCE(probe->registered);
	for_each_kernel_tracepoint(match, probe);
	if (probe->tracepoint)
		error = tracepoint_probe_register(probe->tracepoint, probe->function, NULL);
	probe->registered = !error;
	return error;
}

static void detach(struct probe *probe)
{
	if (probe->registered)
		tracepoint_probe_unregister(probe->tracepoint, probe->function, NULL);
	probe->registered = false;
}

int sep_tasks_follow(bool call_stacks)
{
	if (!call_stacks)
		return attach(&switch_probe);
	return sep_call_stacks_alloc() ?: attach(&switch_probe) ?: attach(&exec_probe);
}

/* A probe that is still running finds no CPU attached. The module's exit waits for it. */
void sep_tasks_unfollow(void)
{
	detach(&exec_probe);
	detach(&switch_probe);
	sep_call_stacks_free();
}
