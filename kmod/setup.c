// SPDX-License-Identifier: GPL-2.0
#include <linux/pid_namespace.h>
#include <linux/slab.h>

#include "pmu/claim.h"
#include "pmu/pebs.h"
#include "sample_quick.h"
#include "schedule.h"
#include "setup.h"

void sep_cpu_attach(struct sep_cpu *cpu)
{
	lockdep_assert_irqs_disabled();
	if (cpu->attached || !cpu->counter_count)
		return;
	WARN_ON_ONCE(this_cpu_read(sep_nmi.cpu));
	cpu->error = sep_pmu_ops->claim(cpu);
	if (cpu->error) {
		sep_pmu_restore(cpu);
		return;
	}
	cpu->attached = true;
	this_cpu_write(sep_nmi.cpu, cpu);
}

void sep_cpu_detach(struct sep_cpu *cpu)
{
	lockdep_assert_irqs_disabled();
	if (!cpu->attached)
		return;
	sep_schedule_update(cpu, false);
	this_cpu_write(sep_nmi.cpu, NULL);
	cpu->attached = false;
	sep_pmu_restore(cpu);
}

static void add_counter(struct sep_cpu *cpu, const struct sep_assignment *assignment)
{
	struct sep_counter *counter = &cpu->counters[cpu->counter_count++];

	counter->assignment = *assignment;
	counter->flat_header = sep_flat_header(assignment->event);
	sep_pmu_prepare(&cpu->pmu, counter);
	if (assignment->flags & SEP_EVENT_PACE)
		cpu->pacer = counter;
	if (sep_assignment_samples(assignment))
		sep_period_init(counter);
	cpu->last_group = max(cpu->last_group, assignment->group);
	cpu->counts_kernel |= !!(assignment->flags & SEP_EVENT_KERNEL);
	cpu->has_precise |= !!(assignment->flags & SEP_EVENT_PRECISE);
}

struct sep_cpu *sep_cpu_create(const struct sep_request *request, unsigned int number,
			       struct sep_ring_control *control, wait_queue_head_t *readers)
{
	const struct sep_config *config = &request->config;
	int node = cpu_to_node(number);
	struct sep_cpu *cpu = kvzalloc_node(struct_size(cpu, counters, request->assignment_count),
					    GFP_KERNEL_ACCOUNT | __GFP_NOWARN, node);

	if (!cpu)
		return NULL;
	cpu->config = config;
	cpu->wanted = config->wanted;
	cpu->pmu = per_cpu(sep_pmu, number);
	if (request->pid_namespace != &init_pid_ns)
		cpu->pid_namespace = request->pid_namespace;
	cpu->shape = sep_shape_of(cpu);
	sep_schedule_init(cpu);
	for (unsigned int i = 0; i < request->assignment_count; i++)
		if (sep_pmu_fits(&cpu->pmu, &request->assignments[i]))
			add_counter(cpu, &request->assignments[i]);

	cpu->ring.control = control;
	cpu->ring.control->core_type = cpu->pmu.info.core_type;
	cpu->ring.largest_record = sep_largest_sample(config);
	cpu->ring.readers = readers;
	if (sep_ring_alloc(&cpu->ring, config->ring_bytes, node) || sep_pebs_alloc(cpu, node)) {
		sep_cpu_destroy(cpu);
		return NULL;
	}
	return cpu;
}

void sep_cpu_destroy(struct sep_cpu *cpu)
{
	if (!cpu)
		return;
	WARN_ON_ONCE(cpu->attached);
	sep_schedule_cancel(cpu);
	sep_pebs_free(cpu);
	sep_ring_free(&cpu->ring);
	kvfree(cpu);
}
