/*
 * Uprobes on the functions that --count-calls names. They make one tracepoint, so that each CPU
 * needs a single perf_event for them, and trap only while such an event is open. Root only.
 */
#pragma once

#include "collect/source.h"

struct uprobes {
	int tracefs; /* a mount of our own, which nobody else sees */
	int definitions;
	uint32_t count;
};

/*
 * Sets a probe on each function that a pattern of the plan names. NAME is looked for in the
 * program, then in its libraries; NAME@FILE in a file, or a library of that name.
 */
bool uprobes_open(struct uprobes *probes, const struct collection *collection, GError **error);
/* Removes the probes, after a failure too. Close their perf_events first. */
void uprobes_close(struct uprobes *probes);

/* The config of the PERF_TYPE_TRACEPOINT event that they all fire, or 0. */
uint64_t uprobes_tracepoint(const struct uprobes *probes);
