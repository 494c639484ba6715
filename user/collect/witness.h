/*
 * Tells a signal that was sent to sepctl's process group from one sent to sepctl alone. Nothing in
 * a signal says which, so an idle child, the witness, waits in the group with signals blocked.
 */
#pragma once

#include <stdbool.h>

/* Call with signals blocked. Fails with errno set. Does nothing if there is one already. */
bool witness_start(void);

/* Whether the witness got this signal too. Ask once for each that arrives: it then forgets. */
bool witness_saw(int signal);

void witness_stop(void);
