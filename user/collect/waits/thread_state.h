/* What /proc says of a waiting thread: for waits whose beginning was not sampled. */
#pragma once

#include "reduce/reducer.h"

/* Gives the reducer a RECORD_WAIT_SEEN, with as much as this user may read. */
void thread_look(struct reducer *reducer, uint32_t pid, uint32_t tid);
