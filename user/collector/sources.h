/* All the sources of one collection, driven together. */
#pragma once

#include "collect/source.h"

/* Under a second, so that a killed run loses no more than that. */
#define WRITE_INTERVAL (900 * MILLISECOND)

/* What programs say through sep/marks.h, or through ITT, whose collector it offers the command. */
source_opener marks_open;
/* What else went on in the machine: see struct run_conditions. */
source_opener conditions_open;

struct sources {
	struct collection *collection; /* fill this in, and zero the rest */
	ARRAY(struct source *) open;
	bool enabled;
	uint64_t enabled_at, sampling_time;
	uint64_t written_at; /* during a roll */
};

/* Opens those that come before the command is forked, or those that come after. */
bool sources_open(struct sources *sources, bool before_launch, GError **error);
bool sources_enable(struct sources *sources, bool on, GError **error);

/* Drains each, and has the reducer process what can no longer be overtaken. */
void sources_drain(struct sources *sources);
/* Has each write what a killed run would need. */
void sources_save(struct sources *sources);
/* Rolls the recording down to about `bytes`, and drains the sources meanwhile. */
bool sources_roll(struct sources *sources, uint64_t bytes, GError **error);
/* The longest that may pass until the next drain. */
uint64_t sources_interval(const struct sources *sources);

/* Once they are paused: has the reducer process everything. */
void sources_finish(struct sources *sources);
void sources_close(struct sources *sources);
