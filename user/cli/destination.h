/* The file that `export` and `html` write. It appears whole or not at all, and replaces nothing
 * unasked. */
#pragma once

#include <stdio.h>

#include "cli/command.h"
#include "base/error.h"
#include "system/draft.h"

struct destination {
	const char *path; /* as typed; NULL or "-" for standard output */
	bool force;
	FILE *stream;
	bool is_file; /* not a pipe, a device or an inherited descriptor */
	struct draft draft;
};

/* -o and --force. */
void destination_add_options(struct destination *destination, struct options *options);
/* Sets `stream`. */
bool destination_open(struct destination *destination, GError **error);
/* Keeps the file if all of it could be written. */
bool destination_finish(struct destination *destination, GError **error);

void destination_free(struct destination *destination);
typedef struct destination destination_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(destination_t, destination_free)
