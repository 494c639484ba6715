/* One program that has generated code, and the side files that it writes about it. */
#pragma once

#include "collect/jit/attachment.h"
#include "collect/jit/followed.h"
#include "collect/jit/memory.h"
#include "collect/jit/settings.h"

enum { SIDE_KINDS = SIDE_PERF_MAP + 1 /* that runtimes write */ };

/* How long a perf map was at a time. */
struct map_length {
	uint64_t time, size;
};

struct jit_process {
	const struct jit_settings *settings;
	uint32_t pid;
	uint32_t serial; /* no other of the collection has it */
	uint32_t module; /* its MODULE_JIT row; 0 until its code is sampled */
	uint64_t start; /* 0 if it is older than the recording */
	uint64_t samples; /* since it has had a module */
	bool launched; /* it descends from our command */
	bool has_exited, is_settled;

	/* What its mappings showed. */
	const struct runtime_collector *attacher; /* of a runtime in it that can be attached to */
	char *dump_path;

	struct jit_process *forked_from; /* whose code it has, as it was at `start` */
	bool has_forked;
	struct file_copy earlier_map; /* of the program that its process ran before */

	bool is_open;
	struct host host;
	bool hosts[RUNTIME_COUNT];
	bool is_unwound; /* the unwinder has its jitdump */
	side_kinds asked[RUNTIME_COUNT]; /* those of the settings' that it has from us alone */
	struct followed files[SIDE_KINDS];
	struct file_copy contents[SIDE_KINDS]; /* once settled */
	ARRAY(struct map_length) map_lengths; /* where there is no jitdump to give times */
	bool is_compiling; /* that map had grown at the last look */
	struct attachment *attachment;
	struct shared_code code; /* if it was attached to from its start */
};

/* Finds its side files, and removes those that we caused. Cheap once they are found. */
void jit_process_look(struct jit_process *process, const struct collection *collection);

/* Attaches if it is of a kind that allows it, and has not described its code already. */
void jit_process_attach(struct jit_process *process);

/* Takes its files' contents as they were at `end`, and closes them. */
void jit_process_settle(struct jit_process *process, uint64_t end);

/* While sampling: puts what is new into the file, in case the collector is killed. */
void jit_process_save(struct jit_process *process, const struct side_store *store);

/* At the end, once it is settled: its side files for naming, or a note on why there are none. */
void jit_process_finish(struct jit_process *process, struct recording *recording);

void jit_process_free(struct jit_process *process);
