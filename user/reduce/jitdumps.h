/* The jitdumps of processes that another tool recorded, known by their mappings. */
#pragma once

#include "reduce/reducer.h"

/* Whether a path's last part is jit-PID.dump, and if so the pid. */
bool is_jitdump_path(const char *path, uint32_t *pid);

/* Opens the copy of a side file that the user gave, or else the file if this host wrote it. */
int jit_open_recorded(const struct recording *recording, const char *path);

/* Gives the unwinder those that are still here. Its context is the recording. */
reducer_observer jit_observe_recorded;
