/* The jitdumps of processes that another tool recorded, known by their mappings. */
#pragma once

#include "reduce/reducer.h"

/* Whether a path's last part is jit-PID.dump, and if so the pid. */
bool is_jitdump_path(const char *path, uint32_t *pid);

/* Whether files that are named after the recording's pids can be its own. */
bool jit_files_are_local(const struct recording *recording);

/* Gives the unwinder those that are still here. Its context is the recording. */
reducer_observer jit_observe_recorded;
