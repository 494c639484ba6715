/* What the commands that collect share: the options that make a plan, and the collector's hooks. */
#pragma once

#include "cli/command.h"
#include "collector/collector.h"

/* Adds the options that say what to sample. Parsing fills the plan, which starts zeroed. */
void plan_add_sampling_options(struct plan *plan, struct options *options);
/* --work. */
void plan_add_work_option(struct plan *plan, struct options *options);
/* Adds those that say where, whom and for how long: -o, -a, -p, -d and the like. */
void plan_add_scope_options(struct plan *plan, struct options *options);
/* For `heap`, in place of both. */
void plan_add_heap_options(struct plan *plan, struct options *options);
/* For `top`, in place of the second. */
void plan_add_live_options(struct plan *plan, struct options *options);
/* For `stat`, in place of both. */
void plan_add_counting_options(struct plan *plan, struct options *options);
/* After parsing: fills in the defaults. */
bool plan_complete(struct plan *plan, GError **error);
/* The same for a plan that other machines carry out, whose events only they can judge. */
bool plan_complete_for_hosts(struct plan *plan, GError **error);

/* The `name` hook of a collector. `search` is a struct search_paths, or NULL. */
bool name_collected(void *search, struct recording *recording, const int *module_files,
		    GError **error);
/* The `started` hook: says why the best source is not in use, if it is not. */
void announce_source(void *unused, struct recording *recording);

/* For an option that perf takes in milliseconds: says so if its value looks meant that way. */
void plan_warn_of_seconds(const char *option, const char *text);
