/* The roles that servers write over their processes' arguments, as in "postgres: checkpointer". */
#pragma once

#include "reduce/tasks.h"

/* Brings a first thread's title up to date from /proc, and says when to look again. */
void title_look(struct task *task, bool any_words);
