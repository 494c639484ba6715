/* Gives the recording what a runtime has said about its code. */
#pragma once

#include "collect/jit/runtime.h"

/* While sampling: puts what is new into the file, in case the collector is killed. */
void handover_save(struct runtime *runtime, const struct side_store *store);

/* At the end, once it is settled: its side files for naming, or a note on why there are none. */
void handover_finish(struct runtime *runtime, struct recording *recording);
