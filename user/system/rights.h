/*
 * sudo is for the PMU alone. Under sudo every file is opened with the invoking user's rights,
 * except inside a scope that begins with AS_ROOT. Capabilities that do not concern files stay.
 * Without sudo, or in a root shell from it, none of this changes anything.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Call once, before any thread starts. */
void rights_init(char **argv);

/* The invoking user. */
uid_t rights_user(void);

/* Gives this thread root's access to files until the end of the scope. */
#define AS_ROOT __attribute__((cleanup(rights_lower), unused)) bool was_root_ = rights_raise()
bool rights_raise(void);
void rights_lower(const bool *was_root);

/* Becomes the invoking user for good, or exits. For a child before exec; fits g_spawn's set-up. */
void rights_drop(void *unused);

/*
 * Consumes a copy of our environment, and gives the user's own (as before sudo); failing
 * that, ours with the user's HOME, USER and LOGNAME. Only for a child that calls rights_drop.
 */
char **rights_user_environment(char **environment);

/* A directory in the invoking user's cache, made if need be. The caller frees the path. */
char *rights_cache_directory(const char *name);
/* The same for a file in such a directory. */
char *rights_cache_path(const char *directory, const char *name);

/* Whether this runs under sudo, and yet the environment was not found. */
bool environment_is_lost(void);
