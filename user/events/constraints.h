/* Where each event may count. On the wrong counter, an event miscounts without a word. */
#pragma once

#include <sep/control.h>

#include "events/event.h"

#define GENERAL_COUNTERS UINT64_C(0xffffffff)
#define COUNTER(number) (UINT64_C(1) << (number))

/* The counters, numbered as in sep/control.h, that could count it if the core had them all. */
uint64_t counters_for(enum design design, const struct encoding *encoding);

/* What the select of a general counter holds for it, which differs for a fixed counter's code. */
uint64_t general_code_of(enum design design, uint64_t code);

/* Whether it takes an even counter and the next. */
bool needs_counter_pair(enum design design, uint64_t code);

/* The register beside the select that holds the rest of its encoding, or EXTRA_NONE. */
enum extra_register extra_register_of(enum design design, const struct encoding *encoding);
/* The code of an offcore event when it uses register 0 or 1. */
uint64_t offcore_code(enum design design, uint64_t code, unsigned which);

/* An event that must count beside it, or its samples' data sources are wrong; or 0. */
uint64_t companion_of(enum design design, uint64_t code);
