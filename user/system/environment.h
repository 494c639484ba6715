/*
 * The environment as the user gave it. sudo replaces most of it, and the loader takes variables
 * from a program that has capabilities. It is for processes with the user's rights, never root's.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Each finds it, and is called before our own changes. This one needs root's rights. */
void environment_find_in_sudo(pid_t parent);
void environment_find_on_stack(char **argv);

/* Whether sudo ran this very program, and yet no environment was found. */
bool environment_is_lost(void);

/* Replaces *environment by the user's, with what sepctl has set since. False if none was found. */
bool environment_restore(char ***environment);
