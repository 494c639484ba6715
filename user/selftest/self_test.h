/* Checks of this machine's own PMU, with the loops in selftest/loops.h. */
#pragma once

#include "collect/source.h"
#include "machine/calibration.h"
#include "machine/finding.h"

/*
 * What every start asks of the driver (SOURCE_AUTO or SOURCE_DRIVER) or of perf_event: that a
 * counter counts, and that its interrupts arrive. It takes a few milliseconds. A sampler that
 * cannot even be opened passes, and is left to say why for the events that the user chose.
 */
bool self_test_quickly(enum source_choice source, GError **error);

/* The whole test, for both sources. What passed is remembered. False if anything failed. */
bool self_test(finding_list *findings);

/* What the self-test has shown to work with a source, on this machine and kernel. */
struct proven {
	bool tested, branches;
	bool precise; /* of cycles too, so never by IBS */
};

struct proven self_test_recall(const struct recording *recording, enum source_choice source);

/* Whether the event gains :p where precise sampling is proven. */
bool proven_makes_precise(const struct event *event);

/* Opens SOURCE_DRIVER or SOURCE_PERF after the quick check, with what the self-test has passed. */
struct source *proven_open(struct collection *collection, enum source_choice choice,
			   GError **error);
