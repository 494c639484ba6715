/* The reading side of one program's ring: see preload/heap/protocol.h. */
#pragma once

#include "collect/source.h"
#include "reduce/ledger.h"

struct heap_reader {
	struct heap_ring *ring;
	struct ledger *ledger;
	uint32_t number, pid;
	uint64_t tail; /* the program could change the shared copy */
	struct collection *collection;
	GString *line; /* of a mapping, while its parts arrive */
	bool paused; /* allocations are passed over */
};

/* `fd` is the shared memory. False, with errno set, if the ring cannot be mapped. */
bool heap_reader_open(struct heap_reader *reader, int fd, uint32_t number, struct ledgers *ledgers,
		      struct collection *collection);

/* Gives the ledger what has arrived. False once the program has gone and the ring is empty. */
bool heap_reader_drain(struct heap_reader *reader, int fd);

/* Closes the ledger too. */
void heap_reader_close(struct heap_reader *reader);
