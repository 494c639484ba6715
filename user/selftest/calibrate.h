/* Measures how far each kind of event skids on this machine, and keeps that. */
#pragma once

#include "collect/source.h"
#include "machine/finding.h"

/* All kinds, anew. */
bool calibrate(finding_list *findings, GError **error);

/* Those that the collection needs and that were never tried here. Call it before sampling. */
void calibrate_on_first_use(const struct collection *collection, enum source_choice source);
