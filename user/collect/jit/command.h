/* The program that a launched command runs first, in the same view of files as ours. */
#pragma once

#include "collect/source.h"

/*
 * Its name as typed, looking past taskset and the like, and into the start of `sh -c`. NULL if
 * that cannot be told. The caller frees it.
 */
char *command_program(char *const *command);

/* Has the command give that program these arguments first. */
void command_add_arguments(struct collection *collection, const char *const *arguments);
