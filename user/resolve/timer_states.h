/* Finds where a benchmark harness's timer runs, from the calls that start and stop it. */
#pragma once

#include "store/recording.h"

/* Fills names.timer_states from the other names, if the recording has measurements. */
void timer_states_find(struct recording *recording, bool can_decode);
