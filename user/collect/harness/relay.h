/* Passes a command's output on as it comes, and hands each line to a reader with its times. */
#pragma once

#include "collect/harness/results.h"

struct relay;

/* It is called on a thread of the relay's. */
typedef void line_reader(void *context, const struct output_line *line);

/*
 * `streams` has the command's input, output and errors. The last two are replaced by what it is to
 * write to: a terminal for a terminal, and otherwise a pipe.
 */
struct relay *relay_open(int streams[3], line_reader *read, void *context, GError **error);
/* Returns once all that has been written so far has been read and passed on. */
void relay_catch_up(struct relay *relay);
/* What processes that outlive the command write later is still passed on. */
void relay_close(struct relay *relay);
