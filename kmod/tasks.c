// SPDX-License-Identifier: GPL-2.0
#include <linux/binfmts.h>
#include <linux/module.h>
#include <linux/tracepoint.h>

#include "pmu/call_stack.h"
#include "pmu/intel.h"
#include "pmu/lbr.h"
#include "pmu/pebs.h"
#include "sample.h"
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
	if (!(cpu->wanted & SEP_WANT_ANY_STACK))
		sep_pebs_flush(cpu);
	sep_intel_leave_guest(cpu);
	if (!(cpu->wanted & SEP_WANT_LBR))
		return;
	WRITE_ONCE(cpu->leaving, prev);
	barrier();
	if (!cpu->loaded)
		return;
	if (cpu->wanted & SEP_WANT_CALL_STACK) {
		sep_lbr_revive(cpu);
		sep_call_stack_switch(cpu, prev, next);
	} else {
		sep_lbr_cut(&cpu->pmu);
	}
}

/*
 * KVM has interrupts off until the guest has run. PEBS resumes at the next task switch and not at
 * the exit, since Linux 5.10 can go from that straight back into the guest, unannounced.
 */
static void on_guest_entry(void *data)
{
	struct sep_cpu *cpu = this_cpu_read(sep_nmi.cpu);

	if (cpu)
		sep_intel_enter_guest(cpu);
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
static struct probe guest_probe = { .name = "kvm_entry", .function = on_guest_entry };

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
	probe->tracepoint = NULL;
}

static int on_tracepoints_change(struct notifier_block *block, unsigned long state, void *data)
{
	const struct module *module = ((struct tp_module *)data)->mod;

	if (strcmp(module->name, "kvm"))
		return NOTIFY_DONE;
	if (state == MODULE_STATE_COMING) {
		for (unsigned int i = 0; i < module->num_tracepoints; i++)
			match(tracepoint_ptr_deref(&module->tracepoints_ptrs[i]), &guest_probe);
		attach(&guest_probe);
	} else {
		detach(&guest_probe);
	}
	WRITE_ONCE(sep_intel_follows_kvm, guest_probe.registered);
	return NOTIFY_DONE;
}

/* It also hears of the modules that are there when it is registered, and when it is removed. */
static struct notifier_block tracepoint_notifier = { .notifier_call = on_tracepoints_change };
static bool follows_modules;

/* The tracepoint's arguments keep changing, and a kernel that checks them would trap. */
static void follow_kvm(void)
{
	if (IS_ENABLED(CONFIG_CFI_CLANG) || IS_ENABLED(CONFIG_CFI))
		return;
	sep_intel_follows_kvm = !attach(&guest_probe);
	if (!sep_intel_follows_kvm)
		follows_modules = !register_tracepoint_module_notifier(&tracepoint_notifier);
}

static const char *const hypervisors[] = { "kvm_intel", "vboxdrv", "vmmon" };

bool sep_is_hypervisor(const char *name)
{
	return match_string(hypervisors, ARRAY_SIZE(hypervisors), name) >= 0;
}

bool sep_hypervisor_is_followed(const char *name)
{
	return READ_ONCE(sep_intel_follows_kvm) && !strcmp(name, hypervisors[0]);
}

bool sep_hypervisor_is_unfollowed(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(hypervisors); i++) {
		struct kobject *loaded =
			kset_find_obj(THIS_MODULE->mkobj.kobj.kset, hypervisors[i]);

		kobject_put(loaded);
		if (loaded && !sep_hypervisor_is_followed(hypervisors[i]))
			return true;
	}
	return false;
}

int sep_tasks_follow(u32 wanted, bool pebs)
{
	if (pebs)
		follow_kvm();
	if (!(wanted & SEP_WANT_CALL_STACK))
		return pebs || wanted & SEP_WANT_BRANCHES ? attach(&switch_probe) : 0;
	return sep_call_stacks_alloc() ?: attach(&switch_probe) ?: attach(&exec_probe);
}

/* A probe that is still running finds no CPU attached. The module's exit waits for it. */
void sep_tasks_unfollow(void)
{
	if (follows_modules)
		unregister_tracepoint_module_notifier(&tracepoint_notifier);
	follows_modules = false;
	detach(&guest_probe);
	sep_intel_follows_kvm = false;
	detach(&exec_probe);
	detach(&switch_probe);
	sep_call_stacks_free();
}
