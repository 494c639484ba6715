/* The files that JIT runtimes have left on this machine, for a recording that lacks them. */
#pragma once

#include "elf/search.h"
#include "store/run_info.h"

/* Whether a path's last part is jit-PID.dump, and if so the pid. */
bool is_jitdump_path(const char *path, uint32_t *pid);

/*
 * A descriptor, or -1: for a copy that `search` finds, if the run is imported, or else for the file
 * itself, if the run was on this host.
 */
int jit_file_open(const struct run_info *run, const struct search_paths *search, const char *path);
