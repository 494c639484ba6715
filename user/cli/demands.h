/* What keys, filters and views need of a recording, and how to record that. */
#pragma once

#include "collect/plan.h"
#include "profile/keys.h"

/* For each content, the option that asks for it, as it is typed; or NULL. */
struct demands {
	const char *needed[CONTENT_COUNT]; /* without it the option cannot work */
	const char *wanted[CONTENT_COUNT]; /* without it the option shows less */
};

void demands_add_key(struct demands *demands, enum key key);
void demands_add_filter(struct demands *demands, const struct filter *filter);

/* Before a run: fails if its recording is sure to lack what is needed. */
bool demands_check_plan(const struct demands *demands, const struct plan *plan, GError **error);
/* Fails if the recordings lack what is needed. */
bool demands_check(const struct demands *demands, const struct profile *profile, GError **error);
/* Gives the profile a note for each thing that its recordings lack, needed or wanted. */
void demands_note(const struct demands *demands, struct profile *profile);

/*
 * A filter that matches nothing would look like a program at rest. This fails if --event names
 * none of the events, and otherwise may set `matches_nothing`, with a note on the topic "filter".
 */
bool filter_check(const struct filter *filter, struct profile *profile, GError **error);
