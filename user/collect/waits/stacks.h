/*
 * The stack of each thread as it leaves a CPU. A full sample costs several microseconds, mostly
 * for the kernel's frames and for copying more user stack than there is. So while switches come
 * in a storm, lean samples take its place: no kernel frames, and only as much stack as the latest
 * waits have needed. Two processes that pass a byte to and fro 40,000 times take 0.36 s of CPU time
 * alone, 0.70 s with lean samples, and 1.10 s with full ones.
 */
#pragma once

#include "collect/perf/deep_stacks.h"

/* A zeroed one may be enabled, drained and closed, and does nothing. */
struct wait_stacks {
	struct perf_set set; /* its first stream is the full one */
	struct deep_stacks *deep; /* made by whoever opens the set */
	uint32_t chosen; /* the stream in use */
	uint64_t weighed_at, next_full, next_lean;
	uint64_t lean_samples;
};

/* Fills in the streams of the set, which the caller then opens. */
void wait_stacks_request(struct wait_stacks *stacks, const struct collection *collection);

/* Gives the reducer a RECORD_WAIT_STACK for each, and chooses how to sample from now on. */
void wait_stacks_drain(struct wait_stacks *stacks);
