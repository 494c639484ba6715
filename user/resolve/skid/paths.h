/* Correction by branch records, which show the instructions that ran before a sample. */
#pragma once

#include "resolve/skid/causes.h"

/* Corrects the points that have a usable path, and takes them off the list. */
void skid_follow_paths(struct graph *graph, uint32_t event_type, skidded_list *skidded_points,
		       const struct skid *skid);
