/* How sepctl ends: with a status of its own, or as the command that it stood in for did. */
#pragma once

#include "base/error.h"

/* Call once no more commands will be run. `signal` is 0, or the one that sepctl is to die by. */
void ending_follow(int status, int signal);

/* Whether nobody reads this pipe or socket any more. */
bool ending_reader_has_gone(int fd);

/* Finishes the output and prints the error, which it frees. Dies, or returns the exit status. */
int ending_finish(int status, GError *error);
