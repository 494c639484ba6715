/* The running half of `sepctl bench`: several commands, interleaved, each under the profiler. */
#pragma once

#include "collector/collector.h"

struct rounds {
	struct plan *plan; /* how to sample; its command and output are set for each run */
	bool choose_frequency; /* from the warm-up */
	char **commands; /* as typed; NULL-ended, like the next */
	char **labels; /* what each version is called */
	/* Each of these has nothing, one item for all commands, or one for each. */
	char **preparations;
	char **servers; /* started for each run, and sampled in place of the command */
	pid_list pids; /* the same, but already running */
	const char *ready; /* a command that succeeds once a server is; NULL to wait for a socket */
	bool counts_calls; /* those of the plan's counted function are the work done */
	uint64_t runs, warmups; /* `runs` is lowered if the bench ends sooner */
	uint64_t budget; /* if not 0, no round begins after this long, or once `look` says so */
	/* How the runs are to be judged, which they keep for later readers. A text may be NULL. */
	const char *margin, *confidence;
	bool same_work;
	/* Sees each recording, and may end the bench by failing. */
	bool (*check)(void *context, const struct recording *recording, GError **error);
	/* Follows each round. `versions` are as for rounds_run. */
	bool (*look)(void *context, const GPtrArray *versions, bool *settled, GError **error);
	void *context;
	bool pinned;
	struct cpus pin;
	/* The collector's hook that names a recording, and its context. */
	bool (*name)(void *search, struct recording *recording, const int *files, GError **error);
	struct search_paths *search;
	bool show_output;
	const char *directory;
	int interrupted_by; /* a result: the signal that ended the runs, or 0 */
};

/* Returns a NULL-ended list of recordings for each command. Stops at the first that fails. */
GPtrArray *rounds_run(struct rounds *rounds, GError **error);
/* Those lists, without running anything. */
GPtrArray *rounds_files(const struct rounds *rounds);
