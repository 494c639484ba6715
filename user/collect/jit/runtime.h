/* The collecting side of a row of store/runtimes.h. Any member may be left out. */
#pragma once

#include "collect/jit/process.h"
#include "store/writer.h"

struct runtime_collector {
	/*
	 * Before the launch: changes the command or its environment, and records in settings->asked
	 * which files that causes. `first` is NULL if the command's first program is not known.
	 */
	void (*prepare)(struct jit_settings *settings, struct collection *collection,
			const struct first_program *first);
	/* Which files a process of the command would write without us. Those are never removed. */
	side_kinds (*asked_by_user)(const struct host *host, const struct collection *collection);

	/*
	 * Finds or removes files beyond the perf map and jitdump. Called at each look at a process
	 * that hosts the runtime or was asked as if it might, and once more as it is settled.
	 */
	void (*look)(struct jit_process *process);

	/*
	 * Talks to a running process, or reads it from outside, on a thread of its own. A runtime
	 * whose frames are not native, such as an interpreter, is to be read here too.
	 */
	attach_function *attach;
	side_kinds described_by; /* a process that writes any of these is not attached to */
	bool attaches_at_start; /* otherwise it must first be sampled */
	const char *code_file; /* how the path begins of a file in memory that holds its code */

	/* At the end: notes what a sampled process lacks, and the option that gets it. */
	void (*explain)(const struct jit_process *process, struct recording *recording);
	/* The same for the whole collection. `was_seen`: some process was known to host it. */
	void (*conclude)(const struct jit_settings *settings, const struct collection *collection,
			 bool was_seen);
};

#define DECLARE_COLLECTOR(name, ...) extern const struct runtime_collector name##_collector;
RUNTIMES(DECLARE_COLLECTOR)

extern const struct runtime_collector *const runtime_collectors[RUNTIME_COUNT];
