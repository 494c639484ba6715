/* A control group, of either version, with all those below it. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct cgroup {
	char *directory;
	char *path; /* within its hierarchy, as /proc shows it, and with a slash at the end */
	GStrv controllers; /* of a hierarchy of version 1, among its other options; or NULL */
	GHashTable *ids; /* those that were met, and whether it holds each */
};

/* By its directory, or as perf names it: by its path in the hierarchy that perf_event is in. */
bool cgroup_find(struct cgroup *cgroup, const char *name, GError **error);
void cgroup_free(struct cgroup *cgroup);
typedef struct cgroup cgroup_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(cgroup_t, cgroup_free)

/* `task` is a thread's directory in /proc. Leaves *holds as it is if that no longer tells. */
void cgroup_holds(const struct cgroup *cgroup, const char *task, bool *holds);
/* By the id that a sample gives, which must be of the same hierarchy. */
bool cgroup_holds_id(struct cgroup *cgroup, uint64_t id);
