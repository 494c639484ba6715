/* A server that lives for one run of a bench. */
#pragma once

#include "collect/plan.h"

/* Starts it in a process group of its own, with the streams of the commands. Returns its pid, or 0.
 */
pid_t server_start(char **words, const struct plan *plan, const int streams[3], GError **error);

/* Whether it, or a process that it started, listens on a socket. */
bool server_listens(pid_t server);
/* Whether it has ended, and with what status, as a shell gives it. */
bool server_has_ended(pid_t server, int *status);

/* Asks its whole group to end, and kills what remains after a while. */
void server_stop(pid_t server);
