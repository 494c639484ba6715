/* The program that a launched command runs first, in the same view of files as ours. */
#pragma once

#include "collect/source.h"

/* Stands for an argument that the shell has yet to work out. */
#define UNKNOWN_ARGUMENT "-$"

struct first_program {
	char *path; /* as PATH gives it */
	char **arguments;
	char **environment;
};

/* Looks past taskset and the like, and into the start of `sh -c`. Free it in any case. */
bool first_program_find(struct first_program *program, const struct collection *collection);
void first_program_free(struct first_program *program);

/* Has the command run these words in the place of that program's name. */
void command_replace_program(struct collection *collection, const char *const *words);
/* Has the command give that program these arguments first. */
void command_add_arguments(struct collection *collection, const char *const *arguments);

/* Runs a command as the user, in silence and for a few seconds at most. Its status, or -1. */
int command_try(const char *const *command, char **environment);
