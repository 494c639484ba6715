/* SPDX-License-Identifier: GPL-2.0 */
/* A collection: what one open /dev/sep has asked for. At most one holds the PMU at a time. */
#ifndef SEP_COLLECTION_H
#define SEP_COLLECTION_H

#include <linux/wait.h>
#include <sep/ring.h>

#include "request.h"

struct sep_cpu;

/* Nothing that this points to is freed until the file is closed, and mappings keep it open. */
struct sep_collection {
	struct sep_request request;
	struct pid *owner;
	bool enabled;
	bool uses_pebs;
	wait_queue_head_t readers;
	void *controls;
	/* By CPU number. Set once, with a release, when that CPU first joins. */
	struct sep_cpu **cpus;
	/* Set last, with a release: mmap and poll take no lock, and go no further without it. */
	bool configured;
};

static inline struct sep_ring_control *sep_control_of(const struct sep_collection *collection,
						      unsigned int number)
{
	return collection->controls + (size_t)number * SEP_CONTROL_BYTES;
}

struct sep_collection *sep_collection_create(void);
void sep_collection_destroy(struct sep_collection *collection);

/* Copies and checks the request, and claims the PMU, paused. It succeeds at most once. */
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
/* Ends a collection that uses PEBS, unless the hypervisor's entries into guests are followed. */
void sep_collection_hypervisor_arrives(const char *name);

#endif
