/*
 * Some perf_events, opened on everything that a collection follows, with one ring for each CPU.
 * They are per CPU where rights allow, and otherwise per thread and inherited.
 */
#pragma once

#include "collect/perf/decode.h"
#include "collect/ring_budget.h"
#include "collect/source.h"

struct perf_handle {
	int fd;
	uint32_t stream;
	uint64_t enabled, running; /* nanoseconds, as of the last perf_set_read */
};

struct perf_ring {
	uint32_t cpu;
	struct perf_event_mmap_page *header; /* NULL while the CPU has no events */
	ARRAY(struct perf_handle) handles;
	uint64_t samples, lost; /* read so far; dropped by the kernel so far */
	uint64_t switches; /* records of them that were read */
	uint64_t lost_before; /* what the open events do not count */
	uint64_t newest; /* the time of the last record read */
	bool was_full; /* at the last drain */
	bool has_filled; /* ever, so far that some record might not fit */
};

/* Rings that the budget has made small get shorter copies of stacks, down to this. */
enum { SHORTEST_RATIONED_COPY = 16 << 10 };

struct perf_set {
	/* Fill these in, then call perf_set_open. */
	ARRAY(struct perf_stream) streams;
	enum ring_use use;
	uint64_t ring_size; /* lowered to fit the budget, and the limit on locked memory */
	bool wake_at_once; /* rather than when a ring is half full */
	bool every_cpu; /* whatever -C says */
	bool per_thread; /* whatever the rights */
	bool has_switch_stream; /* beside its samples: lost switches are not counted in `lost` */

	struct collection *collection;
	ARRAY(struct perf_ring) rings;
	GHashTable *streams_by_id;
	bool enabled;
	bool counts_losses; /* the kernel does, for each event */
	uint64_t discarded; /* precise samples that were lost, but not for want of room */
	bool halved; /* the rings are smaller than was asked for */
	uint32_t stack_limit; /* if not 0, stack copies were shortened to this to fit them */
	uint32_t failed_stream; /* after a failure to open */
	uint32_t current_stream; /* of the record that is being visited */
	struct perf_decoded decoded;
	uint8_t *wrapped;
};

/* False with errno set. Close the set in either case. */
bool perf_set_open(struct perf_set *set, struct collection *collection);
void perf_set_close(struct perf_set *set);

void perf_set_enable(struct perf_set *set, bool on);
void perf_set_mute(struct perf_set *set, uint32_t stream, bool muted);

/* Called for every record, which it may change. */
typedef void perf_visitor(void *context, struct perf_decoded *decoded);

void perf_set_read_rings(struct perf_set *set, perf_visitor *visit, void *context);
/* The same, and reopens the events of CPUs that have come back online. */
void perf_set_drain(struct perf_set *set, perf_visitor *visit, void *context);

/* Brings each ring's `lost` up to date, and returns the sum of one stream's counts. */
uint64_t perf_set_read(struct perf_set *set, uint32_t stream);
/* The sum of the rings' `lost`. */
uint64_t perf_set_lost(const struct perf_set *set);
