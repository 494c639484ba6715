/* The kernel's perf_event records, from a ring or a perf.data, as the reducer's records. */
#pragma once

#include <linux/perf_event.h>

#include "base/array.h"
#include "base/cursor.h"
#include "reduce/record.h"

/* The general registers, ip and flags, as a perf_event register mask. */
#define PERF_REGISTER_MASK UINT64_C(0xff03ff)
/* bp, sp and ip, which are cheaper to ask for. The others then read as 0. */
#define PERF_FRAME_REGISTER_MASK UINT64_C(0x1c0)

/* One event: its attributes decide how its records are laid out. */
struct perf_stream {
	struct perf_event_attr attr;
	uint32_t event_type;
	uint8_t scale; /* what each event is worth in a sample's weight; 0 for 1 */
	/* Samples in a mode that the event leaves out but the hardware cannot, as with IBS. */
	bool drops_user, drops_kernel;
	bool muted; /* it stays off while its set is on */
	bool grouped; /* it counts whenever the stream before it does */
	const struct cpus *cpus; /* those that have it; NULL for all */
};

/* A decoded record, with room for what it points to. A zeroed one is ready; it can be reused. */
struct perf_decoded {
	struct record record;
	struct perf_event_header header; /* this and `known` are set only by perf_set_drain */
	bool known; /* `record` is whole; otherwise it has only its time, thread and CPU */
	struct cursor raw; /* a tracepoint's fields */
	struct cursor counts; /* what PERF_SAMPLE_READ adds */
	uint64_t cgroup; /* a sample's; 0 if not known */
	uint64_t registers[2][X86_REGISTERS];
	ARRAY(uint64_t) chain;
	ARRAY(struct branch) branches;
};

/* Whether a record's addresses are a guest's or a hypervisor's, and so mean nothing here. */
static inline bool perf_is_from_guest(uint16_t misc)
{
	return (misc & PERF_RECORD_MISC_CPUMODE_MASK) >= PERF_RECORD_MISC_HYPERVISOR;
}

static inline bool perf_is_switch(struct perf_event_header header)
{
	return header.type == PERF_RECORD_SWITCH || header.type == PERF_RECORD_SWITCH_CPU_WIDE;
}

/*
 * `body` follows the header. Returns false for a record that means nothing to the reducer, or is
 * malformed, in which case body->overrun is set. The time is filled in for every type, and
 * record.cpu is left as it is unless the record has one.
 */
bool perf_decode(const struct perf_stream *stream, struct perf_event_header header,
		 struct cursor *body, struct perf_decoded *decoded);
void perf_decoded_free(struct perf_decoded *decoded);

/* The id of the event that wrote a record, given any one of a set of streams; or 0. */
uint64_t perf_record_id(const struct perf_stream *stream, struct perf_event_header header,
			struct cursor body);
