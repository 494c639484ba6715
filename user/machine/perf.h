/* The kernel's perf_event interface, and what it offers this user on this machine. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* Below EXACT the kernel reports the next instruction; DISTRIBUTED is PDIR, where there is one. */
enum { PRECISE_EXACT = 2, PRECISE_DISTRIBUTED = 3 };

/* What perf_event permits this user. */
struct perf_rights {
	bool per_cpu; /* otherwise events are tied to threads, and inherited */
	bool kernel;
};

/* The attributes that all our events share: disabled, on our clock, with ids and times. */
struct perf_event_attr perf_attributes(uint32_t type, uint64_t config);
/* Each returns a descriptor, or -1 with errno set. */
int perf_open(struct perf_event_attr *attr, pid_t tid, int cpu);
int perf_open_in_group(struct perf_event_attr *attr, pid_t tid, int cpu, int leader);
int perf_open_for_cgroup(struct perf_event_attr *attr, int directory, int cpu, int leader);

/* Finds out what this user may do. */
bool perf_rights_find(struct perf_rights *rights, GError **error);
/* What gives the rights that this user lacks, as a sentence without its stop. */
const char *perf_rights_remedy(void);
/* The reason and remedy, if this error from opening a set means that something ran out; or NULL. */
const char *perf_shortage(int code);

bool perf_has_ibs(void);
/* Whether the kernel offers PEBS or IBS. */
bool perf_offers_precision(void);
/* kernel.perf_event_max_sample_rate */
uint64_t perf_highest_rate(void);

/* Finds a tracepoint such as "sched/sched_waking", and where one field lies in its records. */
bool tracepoint_find(const char *name, const char *field, uint64_t *id, uint32_t *offset);
