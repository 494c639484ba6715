/* The records of a perf.data, plain or compressed, from its one file or its several. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "collect/source.h"
#include "import/import.h"
#include "system/progress.h"

enum { WINDOW = 4 << 20, EXPANSION_STEP = 256 << 10, TURN = 256 << 10, ZSTD_BLOCK_HEADER = 3 };

enum { MISC_FILTERED = 1 << 15 };

/* The records that perf adds to the kernel's. */
enum {
	TOOL_ATTRIBUTES = 64,
	TOOL_TRACING_DATA = 66,
	TOOL_BUILD_ID = 67,
	TOOL_FINISHED_ROUND = 68,
	TOOL_AUXTRACE_INFO = 70,
	TOOL_AUXTRACE = 71,
	TOOL_EVENT_UPDATE = 78,
	TOOL_FEATURE = 80,
	TOOL_COMPRESSED = 81,
	TOOL_COMPRESSED_ALIGNED = 83,
	NO_SUCH_TYPE = 256,
};

/* Facts are signed numbers, and a file may claim anything. */
static void add(uint64_t *sum, uint64_t more)
{
	const uint64_t most = INT64_MAX / 2;

	*sum = MIN(*sum + MIN(more, most), most);
}

/* Takes any record that is not for the reducer. */
static void count_losses(struct perf_losses *losses, struct perf_event_header header,
			 struct cursor *body, uint64_t time)
{
	if (header.type == PERF_RECORD_THROTTLE) {
		losses->throttlings++;
	} else if (header.type == PERF_RECORD_LOST) {
		cursor_u64(body); /* the event */
		add(&losses->announced, cursor_u64(body));
	} else if (header.type == PERF_RECORD_LOST_SAMPLES) {
		/* The kernel's own have a time; those that perf makes up have none. */
		add(header.misc & MISC_FILTERED ? &losses->filtered
		    : time			? &losses->discarded
						: &losses->summed,
		    cursor_u64(body));
	}
}

static void account_for_losses(const struct perf_losses *losses, struct recording *recording)
{
	recording->info.lost = MAX(losses->announced, losses->summed) + losses->discarded;
	recording->info.lost_remedy = "Record with a larger `perf record -m`, or at a lower rate.";
	recording->info.throttled = losses->throttlings;
	note_discarded(recording, losses->discarded);
	if (losses->filtered)
		note_add(recording, "filtered",
			 "perf's --filter left out %s samples, so totals cover only the rest.",
			 text_count(losses->filtered).text);
	if (losses->throttlings)
		note_add(
			recording, "throttled",
			"The kernel throttled sampling, so totals are short. Record at a lower rate.");
}

/* perf writes one CPU's records after another's, so the first need not be the earliest. */
static void note_time(struct perf_import *import, uint64_t time)
{
	if (time && (!import->first_time ||
		     (time < import->first_time && !reducer_kept(import->reducer)))) {
		import->first_time = time;
		reducer_begin_at(import->reducer, time, import->began);
	}
	import->last_time = MAX(import->last_time, time);
	import->part->last_time = MAX(import->part->last_time, time);
}

static bool import_kernel_record(struct perf_import *import, struct perf_event_header header,
				 struct cursor body)
{
	struct imported_event *event = import->events.items;
	struct record *record = &import->decoded.record;

	if (!event)
		return false;
	if (import->events.count > 1) {
		uint64_t id = perf_record_id(&event->stream, header, body);
		struct imported_event *found = perf_import_find(import, id);

		if (!found && id && header.type == PERF_RECORD_SAMPLE)
			return false;
		event = found ?: event;
	}
	if (header.type == PERF_RECORD_SAMPLE && !event->begun)
		perf_import_begin_event(import, event);
	if (!perf_decode(&event->stream, header, &body, &import->decoded)) {
		count_losses(&import->losses, header, &body, record->time);
		return !body.overrun;
	}
	note_time(import, record->time);
	if (record->type == RECORD_SAMPLE)
		perf_import_sample(import, event, header.misc);
	else if (record->type == RECORD_MAP)
		perf_import_map(import, *record);
	else
		reducer_add(import->reducer, record);
	return true;
}

static bool import_attributes(struct perf_import *import, struct cursor body)
{
	struct cursor peek = body;
	uint32_t size = cursor_u64(&peek) >> 32;
	struct cursor attributes = cursor_split(&body, size);

	return perf_import_event(import, attributes, body);
}

static bool import_record(struct perf_import *import, struct perf_event_header header,
			  struct cursor body)
{
	if (!header.type || header.type >= NO_SUCH_TYPE)
		return false;
	if (header.type < TOOL_ATTRIBUTES)
		return import_kernel_record(import, header, body);
	if (header.type == TOOL_ATTRIBUTES)
		return import_attributes(import, body);
	if (header.type == TOOL_BUILD_ID) {
		perf_import_build_id(import, header.misc, body);
	} else if (header.type == TOOL_EVENT_UPDATE) {
		perf_import_event_update(import, body);
	} else if (header.type == TOOL_FEATURE) {
		uint64_t feature = cursor_u64(&body);

		perf_import_feature(import, feature, body);
	} else if (header.type == TOOL_AUXTRACE_INFO) {
		import->has_tracer = true;
	} else if (header.type == TOOL_AUXTRACE) {
		import->has_trace = true;
	} else if (header.type == TOOL_FINISHED_ROUND && import->parts.count == 1) {
		/* perf has been round every buffer since the round before ended. */
		reducer_flush(import->reducer, import->last_round);
		import->last_round = import->last_time;
	}
	return !import->other_architecture;
}

/* Leaves the cursor where it was unless the record is all there. */
static bool next_record(struct cursor *records, struct perf_event_header *header,
			struct cursor *body)
{
	struct cursor rest = *records;

	cursor_copy(&rest, header, sizeof(*header));
	*body = cursor_split(&rest, header->size - sizeof(*header));

	struct cursor sizes = *body;

	if (header->type == TOOL_TRACING_DATA)
		cursor_take(&rest, cursor_u32(&sizes));
	else if (header->type == TOOL_AUXTRACE)
		cursor_take(&rest, cursor_u64(&sizes));
	if (!rest.overrun)
		*records = rest;
	return !rest.overrun;
}

/* All of a file's compressed records are one stream, and a record may straddle two of them. */
static bool import_compressed(struct perf_import *import, struct cursor compressed)
{
	struct perf_part *part = import->part;
	ZSTD_inBuffer in = { compressed.at, cursor_left(&compressed), 0 };

	part->expander = part->expander ?: ZSTD_createDCtx();
	for (bool more = true; more;) {
		array_reserve(&part->expanded, EXPANSION_STEP);

		ZSTD_outBuffer out = { part->expanded.items, part->expanded.count + EXPANSION_STEP,
				       part->expanded.count };

		part->wanted = ZSTD_decompressStream(part->expander, &out, &in);
		if (ZSTD_isError(part->wanted))
			return false;
		more = in.pos < in.size || out.pos == out.size;

		struct cursor records = cursor_over(out.dst, out.pos), body;
		struct perf_event_header header;

		while (next_record(&records, &header, &body))
			if (!import_record(import, header, body))
				return false;
		if (cursor_left(&records) > UINT16_MAX)
			return false;
		part->expanded.count = cursor_left(&records);
		memmove(out.dst, records.at, cursor_left(&records));
	}
	return !compressed.overrun;
}

static bool import_next(struct perf_import *import, struct cursor *records)
{
	struct perf_event_header header;
	struct cursor body;

	if (!next_record(records, &header, &body))
		return false;
	if (header.type == TOOL_COMPRESSED_ALIGNED)
		return import_compressed(import, cursor_split(&body, cursor_u64(&body)));
	return header.type == TOOL_COMPRESSED ? import_compressed(import, body)
					      : import_record(import, header, body);
}

static void release_pages(struct perf_import *import, struct perf_part *part)
{
	for (; cursor_offset(&part->records) - part->released >= WINDOW; part->released += WINDOW) {
		size_t done = 0, all = 0;

		madvise((void *)(part->records.start + part->released), WINDOW, MADV_DONTNEED);
		for_each(each, &import->parts) {
			done += cursor_offset(&each->records);
			all += each->records.end - each->records.start;
		}
		progress_update("Reading", done, all);
	}
}

/* A record that cannot be read becomes the end of its file. */
static void take_turn(struct perf_import *import, struct perf_part *part)
{
	struct cursor records = part->records;
	size_t until = cursor_offset(&records) + TURN;

	import->part = part;
	while (cursor_left(&records) && cursor_offset(&records) < until) {
		const uint8_t *start = records.at;

		if (!import_next(import, &records)) {
			records.at = records.end = start;
			part->damaged = true;
		}
	}
	part->records = records;
	release_pages(import, part);
}

static struct perf_part *furthest_behind(const struct perf_import *import)
{
	struct perf_part *behind = NULL;

	for_each(part, &import->parts)
		if (cursor_left(&part->records) && (!behind || part->last_time < behind->last_time))
			behind = part;
	return behind;
}

/* perf never ends its stream, but a sound one stops between two blocks and between two records. */
static bool stops_short(const struct perf_part *part)
{
	return part->expanded.count || (part->wanted && part->wanted != ZSTD_BLOCK_HEADER);
}

void perf_import_records(struct perf_import *import)
{
	/* Each file of a directory is one CPU's buffer, which is very nearly in time order. */
	const uint64_t disorder = 10 * MILLISECOND;

	for (struct perf_part *part; (part = furthest_behind(import));) {
		if (import->parts.count > 1 && part->last_time > disorder)
			reducer_flush(import->reducer, part->last_time - disorder);
		take_turn(import, part);
	}
	reducer_flush(import->reducer, UINT64_MAX);
	for_each(part, &import->parts) {
		if (!part->damaged && !stops_short(part))
			continue;
		import->recording->info.incomplete = true;
		note_add(
			import->recording, "incomplete",
			"%s is damaged or cut short at offset %zu; only the records before that are shown.",
			part->path, cursor_offset(&part->records));
	}
	account_for_losses(&import->losses, import->recording);
}
