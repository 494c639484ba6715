/* The reading side of one program's ring: see formats/heap_protocol.h. */
#pragma once

#include "collect/heap/launches.h"
#include "collect/heap/ledger.h"
#include "collect/source.h"

/* What the readers of one collection share. */
struct heap_readers {
	struct collection *collection;
	int memory;
	struct ledgers *ledgers;
	heap_launches launches;
};

struct heap_reader {
	struct heap_readers *all;
	struct heap_ring *ring;
	struct ledger *ledger;
	uint32_t number, pid;
	uint64_t tail; /* the program could change the shared copy */
	int maps; /* opened early: a program may later forbid that */
	bool has_launched;
	GString *line; /* of a mapping, while its parts arrive */
	bool paused; /* allocations are passed over */
};

void heap_wake(void *futex);

/* False, with errno set, if the ring cannot be mapped. */
bool heap_reader_open(struct heap_reader *reader, struct heap_readers *all, uint32_t number);

/* Gives the ledger what has arrived. False once the program has gone and the ring is empty. */
bool heap_reader_drain(struct heap_reader *reader);

/* Closes the ledger too. */
void heap_reader_close(struct heap_reader *reader);
