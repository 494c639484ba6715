// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading, and the events in a machine's life that a collection must hear of. */
#include <linux/cpuhotplug.h>
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/reboot.h>
#include <linux/suspend.h>
#include <linux/tracepoint.h>
#include <asm/nmi.h>

#include "collection.h"
#include "cpu.h"
#include "device.h"
#include "netlink.h"
#include "pmu/amd.h"
#include "pmu/intel.h"
#include "tasks.h"

static int hotplug_state;

/*
 * Registered for the module's whole life, since an NMI can outlast its collection. It goes first
 * because Intel PT turns on perf's handler, which acknowledges every overflow that it finds.
 */
static struct nmiaction nmi_action = {
	.list = LIST_HEAD_INIT(nmi_action.list),
	.flags = NMI_FLAG_FIRST,
	.name = "sep",
};

static int on_power_change(struct notifier_block *block, unsigned long event, void *data)
{
	sep_collection_set_asleep(event == PM_SUSPEND_PREPARE || event == PM_HIBERNATION_PREPARE ||
				  event == PM_RESTORE_PREPARE);
	return NOTIFY_DONE;
}

/* A kernel started by kexec must not inherit running counters. */
static int on_reboot(struct notifier_block *block, unsigned long event, void *data)
{
	sep_collection_set_asleep(true);
	return NOTIFY_DONE;
}

static int on_module_change(struct notifier_block *block, unsigned long state, void *data)
{
	const struct module *module = data;

	/* It shows in sysfs, where a new collection looks, a moment after it is announced. */
	if (state != MODULE_STATE_GOING && sep_is_hypervisor(module->name))
		sep_collection_hypervisor_arrives(module->name);
	return NOTIFY_DONE;
}

static struct notifier_block power_notifier = { .notifier_call = on_power_change };
static struct notifier_block reboot_notifier = { .notifier_call = on_reboot };
static struct notifier_block module_notifier = { .notifier_call = on_module_change };

static void __init choose_vendor(void)
{
	/* A paravirtual Xen guest has the instructions but neither the registers nor the APIC. */
	if (!boot_cpu_has(X86_FEATURE_APIC) || boot_cpu_has(X86_FEATURE_XENPV))
		return;
	if (boot_cpu_data.x86_vendor == X86_VENDOR_INTEL)
		sep_pmu_ops = &sep_intel_ops;
	else if (boot_cpu_data.x86_vendor == X86_VENDOR_AMD ||
		 boot_cpu_data.x86_vendor == X86_VENDOR_HYGON)
		sep_pmu_ops = &sep_amd_ops;
}

static int watch_machine(void)
{
	hotplug_state = cpuhp_setup_state(CPUHP_AP_ONLINE_DYN, "sep:online",
					  sep_collection_cpu_online, sep_collection_cpu_offline);
	if (hotplug_state < 0)
		return hotplug_state;
	/* These fail only for a block that is registered already. */
	register_pm_notifier(&power_notifier);
	register_reboot_notifier(&reboot_notifier);
	register_module_notifier(&module_notifier);
	if (sep_pmu_ops) {
		nmi_action.handler = sep_pmu_ops->handle_nmi;
		__register_nmi_handler(NMI_LOCAL, &nmi_action);
	}
	return 0;
}

static void wait_for_late_nmis(void)
{
	u64 latest = 0, quiet_ms;
	unsigned int number;

	for_each_possible_cpu(number)
		latest = max(latest, per_cpu(sep_nmi.late_since, number));
	quiet_ms = (ktime_get_mono_fast_ns() - latest) / NSEC_PER_MSEC;
	if (quiet_ms < SEP_LATE_NMI_MS)
		msleep(SEP_LATE_NMI_MS - quiet_ms);
}

static void unwatch_machine(void)
{
	if (sep_pmu_ops) {
		wait_for_late_nmis();
		unregister_nmi_handler(NMI_LOCAL, nmi_action.name);
	}
	unregister_module_notifier(&module_notifier);
	unregister_reboot_notifier(&reboot_notifier);
	unregister_pm_notifier(&power_notifier);
	cpuhp_remove_state_nocalls(hotplug_state);
	tracepoint_synchronize_unregister();
}

/* The device comes last: once it can be opened, loading must no longer fail. */
static int __init sep_init(void)
{
	int error;

	choose_vendor();
	error = watch_machine();
	if (error)
		return error;
	error = genl_register_family(&sep_family);
	if (error)
		goto unwatch;
	error = misc_register(&sep_device);
	if (error)
		goto unregister_family;
	return 0;

unregister_family:
	genl_unregister_family(&sep_family);
unwatch:
	unwatch_machine();
	return error;
}

/* An open device pins the module, so no collection exists. */
static void __exit sep_exit(void)
{
	misc_deregister(&sep_device);
	genl_unregister_family(&sep_family);
	unwatch_machine();
}

module_init(sep_init);
module_exit(sep_exit);
MODULE_DESCRIPTION("Sampling driver for the x86 performance monitoring unit");
MODULE_LICENSE("GPL");
MODULE_INFO(abi, __stringify(SEP_ABI_VERSION));
