/* Shell scripts on another machine, through the user's own ssh and its configuration. */
#pragma once

#include "base/error.h"

enum { SSH_LOST = 255 /* ssh's status when it has no connection */ };

/* For the streams of a script: our own, /dev/null, or else a descriptor. */
enum { STREAM_OURS = -1, STREAM_NONE = -2 };

/* Starts a POSIX shell script, whose standard error is ours. Returns 0 on failure. */
GPid ssh_start(const char *host, const char *script, int input, int output, GError **error);
/* The same, with a socket in *line for both its input and its output. */
GPid ssh_start_talking(const char *host, const char *script, int *line, GError **error);
/* The script's exit status, or SSH_LOST. */
int ssh_wait(GPid ssh);
/* Starts and waits. */
int ssh_run(const char *host, const char *script, int input, int output, GError **error);
