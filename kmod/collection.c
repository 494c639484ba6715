// SPDX-License-Identifier: GPL-2.0
/*
 * A collection's life. Commands take `lock` and then the CPUs' read lock; the hotplug callbacks
 * run under the write lock and take neither. So `active` and `asleep` change only under both.
 * Only `lock` is asserted, since lockdep_assert_cpus_held() is not exported to modules.
 */
#include <linux/cpu.h>
#include <linux/pid_namespace.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "collection.h"
#include "pmu/intel.h"
#include "pmu/pebs.h"
#include "schedule.h"
#include "setup.h"
#include "tasks.h"

static DEFINE_MUTEX(lock);
static struct sep_collection *active;
static bool asleep;

struct sep_collection *sep_collection_create(void)
{
	struct sep_collection *collection = kzalloc(sizeof(*collection), GFP_KERNEL_ACCOUNT);

	if (collection)
		init_waitqueue_head(&collection->readers);
	return collection;
}

static bool is_chosen(const struct sep_collection *collection, unsigned int number)
{
	return test_bit(number, (const unsigned long *)collection->request.config.cpus);
}

/* These five run on a CPU, with interrupts off. */
static void attach_here(void *data)
{
	struct sep_cpu *cpu = active->cpus[smp_processor_id()];

	if (!cpu)
		return;
	sep_cpu_attach(cpu);
	if (cpu->error)
		sep_cpu_report_trouble(cpu, SEP_TROUBLE_ABSENT);
	sep_schedule_update(cpu, active->enabled);
}

static void detach_here(void *data)
{
	struct sep_cpu *cpu = this_cpu_read(sep_nmi.cpu);

	if (cpu)
		sep_cpu_detach(cpu);
}

static void update_here(void *data)
{
	struct sep_cpu *cpu = this_cpu_read(sep_nmi.cpu);

	if (cpu)
		sep_schedule_update(cpu, active->enabled);
}

static void flush_here(void *data)
{
	sep_pebs_flush(active->cpus[smp_processor_id()]);
}

static void discover_here(void *data)
{
	sep_pmu_discover();
}

static bool has_cpu(int number, void *data)
{
	return active->cpus[number];
}

static bool has_batch(int number, void *data)
{
	return active->cpus[number] && sep_pebs_has_records(active->cpus[number]);
}

/* CPUs that were not chosen are left in peace. */
static void on_our_cpus(smp_call_func_t function)
{
	lockdep_assert_held(&lock);
	on_each_cpu_cond(has_cpu, function, NULL, true);
}

static int include_cpu(struct sep_collection *collection, unsigned int number)
{
	struct sep_cpu *cpu;

	if (collection->cpus[number] || !is_chosen(collection, number))
		return 0;
	cpu = sep_cpu_create(&collection->request, number, sep_control_of(collection, number),
			     &collection->readers);
	if (!cpu)
		return -ENOMEM;
	smp_store_release(&collection->cpus[number], cpu);
	return 0;
}

/* With both locks. Afterwards no CPU refers to the collection, and perf may have the PMU. */
static void give_back(void)
{
	lockdep_assert_held(&lock);
	on_our_cpus(detach_here);
	sep_pmu_unreserve();
	active = NULL;
}

static void stop(void)
{
	lockdep_assert_held(&lock);
	cpus_read_lock();
	give_back();
	cpus_read_unlock();
	sep_tasks_unfollow();
}

/* Copes with a collection that is half built, and leaves it as it was created. */
static void dismantle(struct sep_collection *collection)
{
	for (unsigned int number = 0; collection->cpus && number < nr_cpu_ids; number++)
		sep_cpu_destroy(collection->cpus[number]);
	kvfree(collection->cpus);
	vfree(collection->controls);
	kfree(collection->request.assignments);
	put_pid(collection->owner);
	if (collection->request.pid_namespace)
		put_pid_ns(collection->request.pid_namespace);
	collection->cpus = NULL;
	collection->controls = NULL;
	collection->request.assignments = NULL;
	collection->owner = NULL;
	collection->request.pid_namespace = NULL;
}

void sep_collection_destroy(struct sep_collection *collection)
{
	mutex_lock(&lock);
	if (active == collection)
		stop();
	mutex_unlock(&lock);
	dismantle(collection);
	kfree(collection);
}

static int fill_in(struct sep_collection *collection, const struct sep_config *config,
		   const struct sep_assignment *assignments, unsigned int count)
{
	/* Running short is the caller's news, and not the log's. */
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_NOWARN;

	BUILD_BUG_ON(NR_CPUS > SEP_MAX_CPUS || sizeof(struct sep_ring_control) > SEP_CONTROL_BYTES);
	collection->request.config = *config;
	collection->request.assignment_count = count;
	collection->request.assignments = kmemdup(assignments, count * sizeof(*assignments), gfp);
	collection->owner = get_pid(task_tgid(current));
	collection->request.pid_namespace = get_pid_ns(task_active_pid_ns(current));
	collection->controls = __vmalloc((size_t)nr_cpu_ids * SEP_CONTROL_BYTES,
					 SEP_GFP_MAPPED | __GFP_NOWARN | __GFP_ZERO);
	collection->cpus = kvcalloc(nr_cpu_ids, sizeof(*collection->cpus), gfp);
	return collection->request.assignments && collection->controls && collection->cpus
		       ? 0
		       : -ENOMEM;
}

/* With both locks. */
static int take_pmu(struct sep_collection *collection, struct netlink_ext_ack *extack)
{
	unsigned int number;
	int error = sep_request_check(&collection->request, extack);

	if (error)
		return error;
	for_each_online_cpu(number)
		if (include_cpu(collection, number))
			return sep_refuse(extack, -ENOMEM,
					  "there is not enough memory for the rings");
	if (!sep_pmu_reserve())
		return sep_refuse(extack, -EBUSY, "perf or the NMI watchdog is using the counters");
	lockdep_assert_held(&lock);
	WARN_ON_ONCE(active || asleep);
	active = collection;
	on_our_cpus(attach_here);
	for_each_online_cpu(number) {
		const struct sep_cpu *cpu = collection->cpus[number];

		if (cpu && cpu->error) {
			give_back();
			return sep_refuse(extack, cpu->error, cpu->refusal);
		}
	}
	return 0;
}

static int follow_tasks(struct sep_collection *collection)
{
	const struct sep_request *request = &collection->request;

	lockdep_assert_held(&lock);
	collection->uses_pebs = false;
	for (unsigned int i = 0; i < request->assignment_count; i++)
		if (request->assignments[i].flags & SEP_EVENT_PRECISE)
			collection->uses_pebs = sep_pmu_ops == &sep_intel_ops;
	return sep_tasks_follow(request->config.wanted, collection->uses_pebs);
}

static int start(struct sep_collection *collection, struct netlink_ext_ack *extack)
{
	int error = follow_tasks(collection);

	if (error) {
		error = sep_refuse(extack, error, "task switches cannot be followed");
	} else if (collection->uses_pebs && sep_hypervisor_is_unfollowed()) {
		error = sep_refuse(extack, -EOPNOTSUPP,
				   "PEBS is unsafe beside VirtualBox, VMware or this kernel's KVM");
	} else {
		cpus_read_lock();
		error = take_pmu(collection, extack);
		cpus_read_unlock();
	}
	if (error)
		sep_tasks_unfollow();
	return error;
}

int sep_collection_configure(struct sep_collection *collection, const struct sep_config *config,
			     const struct sep_assignment *assignments, unsigned int count,
			     struct netlink_ext_ack *extack)
{
	int error;

	mutex_lock(&lock);
	if (collection->configured) {
		error = sep_refuse(extack, -EINVAL, "this descriptor has had its collection");
	} else if (active) {
		error = sep_refuse(extack, -EBUSY, "another collection is running");
	} else if (asleep) {
		error = sep_refuse(extack, -EAGAIN, "the machine is suspending or shutting down");
	} else {
		error = fill_in(collection, config, assignments, count)
				?: start(collection, extack);
		if (error)
			dismantle(collection);
		else
			smp_store_release(&collection->configured, true);
	}
	mutex_unlock(&lock);
	return error;
}

int sep_collection_command(struct sep_collection *collection, enum sep_command command,
			   struct netlink_ext_ack *extack)
{
	int error = 0;

	mutex_lock(&lock);
	if (active != collection) {
		/* One that has stopped is as paused, as up to date and as stopped as can be. */
		if (!collection->configured || command == SEP_CMD_RESUME)
			error = sep_refuse(extack, -EINVAL, "this descriptor has no collection");
	} else if (command == SEP_CMD_STOP) {
		stop();
	} else if (command == SEP_CMD_FLUSH) {
		on_each_cpu_cond(has_batch, flush_here, NULL, true);
	} else {
		cpus_read_lock();
		if (command != SEP_CMD_SYNC)
			collection->enabled = command == SEP_CMD_RESUME;
		on_our_cpus(update_here);
		cpus_read_unlock();
	}
	mutex_unlock(&lock);
	return error;
}

bool sep_collection_owner(pid_t *pid)
{
	bool claimed;

	mutex_lock(&lock);
	claimed = active;
	if (claimed)
		*pid = pid_vnr(active->owner);
	mutex_unlock(&lock);
	return claimed;
}

/* Never fails: no collection is worth keeping a CPU offline for. */
int sep_collection_cpu_online(unsigned int number)
{
	smp_call_function_single(number, discover_here, NULL, true);
	if (!active)
		return 0;
	/* With no counters, it is of a core type that was wholly offline at the start. */
	if (include_cpu(active, number) ||
	    (active->cpus[number] && !active->cpus[number]->counter_count))
		sep_control_of(active, number)->trouble = SEP_TROUBLE_ABSENT;
	else if (!asleep) /* otherwise it joins when the others wake */
		smp_call_function_single(number, attach_here, NULL, true);
	return 0;
}

int sep_collection_cpu_offline(unsigned int number)
{
	smp_call_function_single(number, detach_here, NULL, true);
	return 0;
}

/* The boot CPU gets no hotplug callback on the way to sleep, yet loses its registers too. */
void sep_collection_set_asleep(bool now_asleep)
{
	mutex_lock(&lock);
	cpus_read_lock();
	asleep = now_asleep;
	if (active)
		on_our_cpus(asleep ? detach_here : attach_here);
	cpus_read_unlock();
	mutex_unlock(&lock);
}

void sep_collection_hypervisor_arrives(const char *name)
{
	struct sep_collection *collection;

	mutex_lock(&lock);
	collection = active;
	if (collection && collection->uses_pebs && !sep_hypervisor_is_followed(name)) {
		stop();
		for (unsigned int number = 0; number < nr_cpu_ids; number++)
			if (collection->cpus[number])
				sep_cpu_report_trouble(collection->cpus[number], SEP_TROUBLE_KVM);
	}
	mutex_unlock(&lock);
}
