/*
 * Turns the heap library's events into samples. A ledger is one program's: it matches frees with
 * allocations, and sums both by stack, thread and size class. Events are not trusted.
 */
#pragma once

#include "formats/heap_protocol.h"
#include "reduce/reducer.h"

/* What the ledgers of one recording share. Adds the event types of store/tables.h. */
struct ledgers;
struct ledgers *ledgers_new(struct reducer *reducer, uint64_t sample_bytes);
void ledgers_free(struct ledgers *ledgers);

/* `now` is when the program started, by the collector's clock. */
struct ledger;
struct ledger *ledger_open(struct ledgers *ledgers, uint32_t pid, uint32_t parent_pid,
			   const char *name, uint64_t now);

/* Takes a RECORD_MAP. */
void ledger_map(struct ledger *ledger, const struct record *record);
/* Where an address is in the files mapped so far; in module 0 if in none. */
struct location ledger_locate(struct ledger *ledger, uint64_t address);
/* Takes the events about blocks, stacks and threads. */
void ledger_apply(struct ledger *ledger, enum heap_event_kind kind, const struct heap_event *event);
/* Says that an event for this address is coming soon. */
void ledger_prefetch(struct ledger *ledger, uint64_t address);

/* The events since the last call happened by `now`. Writes samples if enough time has passed. */
void ledger_advance(struct ledger *ledger, uint64_t now);

/* Writes the rest, with the peak and the leaks, and frees the ledger. */
void ledger_close(struct ledger *ledger);
