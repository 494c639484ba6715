/* SPDX-License-Identifier: GPL-2.0 */
/* A collection: what one open /dev/sep has asked for. At most one holds the PMU at a time. */
#ifndef SEP_COLLECTION_H
#define SEP_COLLECTION_H

#include <linux/netlink.h>
#include <linux/wait.h>
#include <sep/ring.h>

struct sep_cpu;

/* Nothing that this points to is freed until the file is closed, and mappings keep it open. */
struct sep_collection {
	struct sep_config config;
	struct sep_assignment *assignments;
	unsigned int assignment_count;
	struct pid *owner;
	struct pid_namespace *pid_namespace;
	bool enabled;
	bool uses_pebs;
	wait_queue_head_t readers;
	void *controls;
	/* By CPU number. Set once, with a release, when that CPU first joins. */
	struct sep_cpu **cpus;
	/* Set last, with a release: mmap and poll take no lock, and go no further without it. */
	bool configured;
};

/* Sets the reason that user space sees, and gives @error. */
#define sep_refuse(extack, error, why) ((extack)->_msg = (why), (error))

static inline struct sep_ring_control *sep_control_of(const struct sep_collection *collection,
						      unsigned int number)
{
	return collection->controls + (size_t)number * SEP_CONTROL_BYTES;
}

struct sep_collection *sep_collection_create(void);
void sep_collection_destroy(struct sep_collection *collection);

int sep_collection_configure(struct sep_collection *collection, const struct sep_config *config,
			     const struct sep_assignment *assignments, unsigned int count,
			     struct netlink_ext_ack *extack);
/* Carries out SEP_CMD_FLUSH, RESUME, PAUSE, SYNC or STOP. */
int sep_collection_command(struct sep_collection *collection, enum sep_command command,
			   struct netlink_ext_ack *extack);
/* Whether the PMU is claimed, and by which pid in the caller's namespace. */
bool sep_collection_owner(pid_t *pid);

/* Called on that CPU, by the hotplug machinery. */
int sep_collection_cpu_online(unsigned int number);
int sep_collection_cpu_offline(unsigned int number);
/* Hands the PMU back while the machine sleeps or shuts down, and takes it again. */
void sep_collection_set_asleep(bool asleep);
void sep_collection_kvm_arrives(void);

/* Checks all that user space has asked for. The caller holds the CPUs' lock. */
int sep_validate(const struct sep_collection *collection, struct netlink_ext_ack *extack);

#endif
