/* Reading the module's rings. Samples are reduced where they lie, as the reducer asks for them. */
#pragma once

#include "collect/driver/decode.h"
#include "collect/driver/driver.h"
#include "collect/source.h"

struct ring_reader {
	const struct driver_stream *streams; /* those of its core type, by event */
	const uint8_t *at, *end; /* what is on offer */
	uint64_t head;
	uint64_t kept;
	uint64_t samples[SEP_MAX_EVENTS], periods[SEP_MAX_EVENTS]; /* their sums, by event */
	uint64_t lost; /* as last told to the recording */
};

struct driver_rings {
	struct feeder feeder;
	struct driver *driver;
	struct collection *collection;
	struct ring_reader *readers; /* by CPU */
	ARRAY(uint32_t) offered; /* the CPUs that have something */
	uint64_t earliest; /* no sample on offer is older */
	struct driver_stream streams[SEP_MAX_CORE_TYPES][SEP_MAX_EVENTS];
};

void driver_rings_init(struct driver_rings *rings, struct driver *driver,
		       struct collection *collection);
void driver_rings_free(struct driver_rings *rings);

/* Offers the reducer what has arrived. Its next flush empties the rings of that. */
void driver_rings_offer(struct driver_rings *rings);
/* Gives the reducer copies instead, without waiting for that flush. */
void driver_rings_empty(struct driver_rings *rings);
