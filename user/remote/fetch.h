/* Moving recordings from a target to this machine. */
#pragma once

#include "collector/output.h"
#include "remote/target.h"

struct fetch {
	const char *directory; /* in which the recordings keep their names; or NULL */
	char *path; /* otherwise, of the recording; NULL for the next rNNN.sep */
	bool force;
	ARRAY(struct output) files; /* the result, also after a failure; the caller frees it */
};

/*
 * Moves a run's recordings here; or, for NULL, those of every run that was not fetched. A run that
 * is still going on is left alone. The target's copies are deleted only once all are safe here.
 */
bool fetch_run(struct fetch *fetch, const struct target *target, const char *run, GError **error);
