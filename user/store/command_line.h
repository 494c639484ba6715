/* A command's arguments may hold passwords, so they are stored and shared only on request. */
#pragma once

#include "store/recording.h"

/* "./app ..." for "./app --key=x", and "KEY=..." for "KEY=x ./app". The caller frees it. */
char *command_without_arguments(const char *command);

/*
 * The same from its words, which show the program behind wrappers: "./app ..." for
 * `taskset -c 1 ./app`. The caller frees it.
 */
char *command_title(char *const *words);
/* The position of the first word after taskset, env and the like, and their own arguments. */
unsigned command_skip_wrappers(char *const *words);

/* What was run: as it was typed for a bench, else as it was executed. "" if that is unknown. */
const char *recording_command(const struct recording *recording);

/* Whether the text is a command whose arguments were left out. */
bool command_lacks_arguments(const char *command);
