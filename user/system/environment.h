/*
 * The environment as the user gave it. sudo replaces most of it, and the loader takes variables
 * from a program that has capabilities. It is for processes with the user's rights, never root's.
 */
#pragma once

#include <stdbool.h>

/* Call one before our own changes. This reads it from the sudo above us, with root's rights. */
void environment_find_in_sudo(void);
/* This reads it from where the kernel put it, for a sepctl with capabilities. */
void environment_find_on_stack(char **argv);

/* Whether this runs under sudo, and yet the environment was not found. */
bool environment_is_lost(void);

/* Replaces *environment by the user's, with what sepctl has set since. False if none was found. */
bool environment_restore(char ***environment);
