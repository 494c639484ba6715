/* The kernel's tracepoints, which only tracefs can put a number to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Finds a tracepoint such as "sched/sched_waking", and where one field lies in its records. If
 * tracefs is not mounted, root reads it through a mount that is attached nowhere.
 */
bool tracepoint_find(const char *name, const char *field, uint64_t *id, uint32_t *offset);

/* The root of such a mount, or -1 with errno set. */
int tracefs_mount(void);
