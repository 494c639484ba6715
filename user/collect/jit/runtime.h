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

struct runtime {
	uint32_t pid;
	uint32_t serial; /* no other of the collection has it */
	uint32_t module; /* its MODULE_JIT row; 0 until its code is sampled */
	uint64_t start; /* 0 if it is older than the recording */
	uint64_t samples; /* since it has had a module */
	bool launched; /* it descends from our command */
	bool has_exited, is_settled;

	/* What its mappings showed. */
	attach_function *attach;
	char *dump_path;

	struct runtime *forked_from; /* whose code it has, as it was at `start` */
	bool has_forked;
	struct file_copy earlier_map; /* of the program that its process ran before */

	bool is_open;
	struct host host;
	bool is_node, is_python;
	bool is_unwound; /* the unwinder has its jitdump */
	unsigned asked; /* those of the settings' that it has from us alone */
	struct followed files[SIDE_KINDS];
	struct file_copy contents[SIDE_KINDS]; /* once settled */
	ARRAY(struct map_length) map_lengths; /* of a Node with no jitdump to give times */
	bool is_compiling; /* that map had grown at the last look */
	struct attachment *attachment;
	struct shared_code code; /* of a .NET that was attached to from its start */
};

/* Finds its side files, and removes those that we caused. Cheap once they are found. */
void runtime_look(struct runtime *runtime, const struct collection *collection,
		  const struct jit_settings *settings);

/* Attaches if it is of a kind that allows it, and has not described its code already. */
void runtime_attach(struct runtime *runtime);

/* Takes its files' contents as they were at `end`, and closes them. */
void runtime_settle(struct runtime *runtime, uint64_t end);

void runtime_free(struct runtime *runtime);
