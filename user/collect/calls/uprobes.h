/*
 * Any number of uprobes as one tracepoint, so that each CPU needs a single perf_event for them.
 * They trap only while such an event is open. Root only.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct uprobes {
	int tracefs; /* a mount of our own, which nobody else sees */
	int definitions;
};

#define UPROBES_CLOSED ((struct uprobes){ -1, -1 })

bool uprobes_open(struct uprobes *probes, GError **error);
/* Removes the probes. Close their perf_events first. */
void uprobes_close(struct uprobes *probes);

/* A probe on the instruction at an offset in an open file. False with errno set. */
bool uprobes_add(struct uprobes *probes, int file, uint64_t offset);

/* The config of the PERF_TYPE_TRACEPOINT event that they all fire, or 0. */
uint64_t uprobes_tracepoint(const struct uprobes *probes);
