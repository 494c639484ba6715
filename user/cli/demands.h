/* What keys, filters and views need of a recording, and how to record that. */
#pragma once

#include "collect/plan.h"
#include "profile/keys.h"

/* What some recordings have and others lack. */
enum content {
	CONTENT_ANY,
	CONTENT_STACKS,
	CONTENT_WAITS,
	CONTENT_SYSTEM_CALLS,
	CONTENT_ALLOCATIONS,
	CONTENT_CALL_COUNTS,
	CONTENT_CPUS,
	CONTENT_THREADS,
	CONTENT_TIMES,
	CONTENT_HOST,
	CONTENT_CORE_TYPES,
	CONTENT_DATA_ADDRESSES,
	CONTENT_MEMORY_LEVELS,
	CONTENT_MARKS,
	CONTENT_JIT_CODE,
	CONTENT_MANAGED_FRAMES,
	CONTENT_ARGUMENTS,
	CONTENT_COUNT
};

/* For each content, the option that asks for it, as it is typed; or NULL. */
struct demands {
	const char *needed[CONTENT_COUNT]; /* without it the option cannot work */
	const char *wanted[CONTENT_COUNT]; /* without it the option shows less */
};

void demands_add_key(struct demands *demands, enum key key);
void demands_add_filter(struct demands *demands, const struct filter *filter);

/* Before a run: fails if its recording is sure to lack what is needed. */
bool demands_check_plan(const struct demands *demands, const struct plan *plan, GError **error);
/* Fails if the recordings lack what is needed. */
bool demands_check(const struct demands *demands, struct recording *const *recordings,
		   unsigned count, const struct filter *filter, GError **error);
/* Gives the first recording a note for each thing that they lack, needed or wanted. */
void demands_note(const struct demands *demands, struct recording *const *recordings,
		  unsigned count, const struct filter *filter);
