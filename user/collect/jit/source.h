/* Gathers what JIT runtimes say about their code, for resolve/jit to name it by. */
#pragma once

#include "collect/source.h"

/* Opens before the launch. */
source_opener jit_source_open;

/* Whether a path's last part is jit-PID.dump, and if so the pid. */
bool is_jitdump_path(const char *path, uint32_t *pid);
