// SPDX-License-Identifier: GPL-2.0
/*
 * A module cannot add to a task, nor allocate while switching, so stacks wait in a fixed table. A
 * task that finds its slot taken starts with an empty stack, which is short but never wrong.
 */
#include <linux/bitops.h>
#include <linux/sched.h>
#include <linux/slab.h>

#include "pmu/call_stack.h"
#include "pmu/lbr.h"

#define SLOTS 4096

struct slot {
	unsigned long lock;
	u64 started; /* with the pid, this names a task for good */
	pid_t pid;
	unsigned int count;
	/* Differs if the task has run since without our seeing it leave. */
	unsigned long switches;
	struct sep_branch calls[SEP_MAX_BRANCHES];
};

static struct slot *slots;

int sep_call_stacks_alloc(void)
{
	WARN_ON_ONCE(slots);
	slots = kvcalloc(SLOTS, sizeof(*slots), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	return slots ? 0 : -ENOMEM;
}

void sep_call_stacks_free(void)
{
	kvfree(slots);
	slots = NULL;
}

static struct slot *lock_slot(const struct task_struct *task)
{
	struct slot *slot = &slots[task->pid % SLOTS];

	return !(task->flags & PF_KTHREAD) && !test_and_set_bit_lock(0, &slot->lock) ? slot : NULL;
}

static void save(const struct sep_pmu *pmu, const struct task_struct *task)
{
	struct slot *slot = lock_slot(task);

	if (!slot)
		return;
	slot->pid = task->pid;
	slot->started = task->start_time;
	slot->switches = task->nvcsw + task->nivcsw;
	slot->count = sep_lbr_read(pmu, slot->calls, SEP_MAX_BRANCHES);
	clear_bit_unlock(0, &slot->lock);
}

static void restore(const struct sep_pmu *pmu, const struct task_struct *task)
{
	struct slot *slot = lock_slot(task);
	bool own = slot && slot->pid == task->pid && slot->started == task->start_time &&
		   slot->switches == task->nvcsw + task->nivcsw;

	/* A core of another type may have had a deeper stack. */
	sep_lbr_write(pmu, own ? slot->calls : NULL,
		      own ? min_t(unsigned int, slot->count, pmu->info.branch_depth) : 0);
	if (slot)
		clear_bit_unlock(0, &slot->lock);
}

void sep_call_stack_switch(struct sep_cpu *cpu, struct task_struct *prev, struct task_struct *next)
{
	lockdep_assert_irqs_disabled();
	save(&cpu->pmu, prev);
	restore(&cpu->pmu, next);
}
