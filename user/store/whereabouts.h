/* A recording's file may be moved, deleted or replaced while it is being written. */
#pragma once

#include "store/recording.h"

/* Whether its path still leads to it. If it was only moved, the path is brought up to date. */
bool recording_locate(struct recording *recording);

/* Copies it to an empty file, and goes on in that. `fd` stays the caller's. Sets errno. */
bool recording_move(struct recording *recording, int fd, const char *path);
