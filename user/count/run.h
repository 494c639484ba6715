/* One run of `sepctl stat`: starts the command, counts until the end, and hands everything back. */
#pragma once

#include "count/counting.h"

struct counted_run {
	const struct plan *plan;
	bool by_cpu;
	uint64_t interval; /* between calls of `take`; 0 for one call, at the end */
	/* `elapsed` is since the start, as the counts are. */
	void (*take)(void *context, const struct counting *counting, uint64_t elapsed);
	void *context;
	GPtrArray *notes;

	int status; /* the command's */
	int signal; /* as in struct launch: sepctl should die by it */
	bool interrupted;
};

bool counted_run(struct counted_run *run, GError **error);
