/* The program that a launched command runs first, in the same view of files as ours. */
#pragma once

#include "collect/source.h"

/* Stands for an argument that the shell has yet to work out. */
#define UNKNOWN_ARGUMENT "-$"

/* Where in the command a program is named. */
struct command_word {
	unsigned index;
	size_t start, end; /* in a shell's script it is only a part */
	bool is_script;
};

struct first_program {
	struct command_word name;
	bool keeps_pid; /* it is sure to run in the command's own process */
	char *path; /* as PATH gives it */
	char **arguments;
	char **environment;
};

/* Looks past taskset and the like, and into the start of `sh -c`. Free it in any case. */
bool first_program_find(struct first_program *program, const struct collection *collection);
void first_program_free(struct first_program *program);

/* Puts words into the command: after that program's name if `keeps_name`, else in its place. */
void command_insert(struct collection *collection, const struct first_program *program,
		    const char *const *added, bool keeps_name);

/* Runs a command as the user, in silence and for a few seconds at most. Its status, or -1. */
int command_try(const char *const *command, char **environment);
