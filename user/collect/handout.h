/*
 * Files in memory that a launched command and its descendants can open by name, whatever
 * descriptors they close, and although under sudo they are another user than sepctl.
 *
 * The name is /proc/PID/fd/N of a small keeper process with the command's rights. Nothing is
 * written to disk. The keeper ends soon after sepctl has, however it dies.
 */
#pragma once

#include "base/embed.h"
#include "base/error.h"

/* The name for an open file, which stays the caller's. The caller frees the name. */
char *handout_file(int fd, bool as_root, GError **error);

/* The name for a read-only copy of an embedded library, which mappings show as `label`. */
char *handout_library(const struct embedded *library, const char *label, bool as_root,
		      GError **error);
