/*
 * What has been learnt about a machine, kept in the user's cache: how far each event's
 * samples skid, and what the self-test found. A recording keeps a copy of the skid that it used.
 */
#pragma once

#include "store/recording.h"
#include "x86/instruction.h"

enum { MOST_SKID = 96 };

struct skid {
	/* That a sample's address is n executed instructions after its cause. They add up to 1. */
	float chances[MOST_SKID + 1];
	unsigned longest;
	bool measured;
	/* The share of that distance, over one-cycle instructions, that is a delay in cycles. */
	float in_time;
	/* With cycles: how many more than an addition each kind of instruction takes. */
	float waits[EFFORT_COUNT];
};

/* Scales the chances so that they add up to 1, and sets `longest`. False if all are 0. */
bool skid_normalise(struct skid *skid);
json_t *skid_to_json(const struct skid *skid);
/* False, and not `measured`, if it holds no distances. */
bool skid_from_json(const json_t *object, struct skid *skid);

/* The event that is measured for this one: itself, or the one most like it. */
const char *calibration_kind(const char *name, enum event_cause cause);
/* What was measured for an event on a recording's machine. */
bool calibration_recall(const struct recording *recording, const char *name, enum event_cause cause,
			struct skid *skid);
/* The skid of an event type, if the recording's machine was calibrated. It keeps a copy. */
bool calibration_skid(struct recording *recording, uint32_t row, struct skid *skid);

/* A machine is known by a recording's host and cpu. NULL if nothing is kept. */
json_t *calibration_load(const struct recording *recording, const char *topic);
bool calibration_save(const struct recording *recording, const char *topic, const json_t *value,
		      GError **error);
