/* Ready-made analyses, and the metrics that are worked out from events. See presets.json. */
#pragma once

#include "events/catalogue.h"

struct preset {
	const char *name, *summary;
	bool data_addresses; /* its samples need them */
	bool timer_will_do; /* on a machine with no PMU */
};

/* False after the last. */
bool preset_at(unsigned position, struct preset *preset);

/*
 * Appends those of a preset's events that this processor has, and that are not in the list yet.
 * Modifiers after the name, as in "cache:u", apply to each.
 */
bool preset_add_events(const char *name, struct event_catalogue *catalogue, event_list *events,
		       struct preset *preset, GError **error);

struct metric {
	const char *name, *unit;
	const char *heading; /* of its column in a text table */
	const char *meaning; /* of a bad value; NULL if none is bad */
	const char *refines; /* a metric whose bad value it explains better, or NULL */
	double bad_above;
	double tolerance; /* an error that is acceptable however small the value */
	bool hidden; /* only a part of others */
	const json_t *formulas; /* the first whose events are all there is used */
};

typedef ARRAY(struct metric) metric_list;

const metric_list *all_metrics(void);
