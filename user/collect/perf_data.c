#include "collect/perf_data.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/progress.h"
#include "binary/running_kernel.h"
#include "collect/machine.h"
#include "collect/jit/recorded.h"
#include "collect/perf_import.h"
#include "reduce/space.h"
#include "store/facts.h"
#include "store/writer.h"

#define MAGIC "PERFILE2"
enum { PIPE_HEADER_SIZE = 16, FEATURE_BITS = 256, WINDOW = 4 << 20, EXPANSION_STEP = 256 << 10 };

/* The records that perf adds to the kernel's. */
enum {
	TOOL_ATTRIBUTES = 64,
	TOOL_TRACING_DATA = 66,
	TOOL_BUILD_ID = 67,
	TOOL_FINISHED_ROUND = 68,
	TOOL_AUXTRACE = 71,
	TOOL_EVENT_UPDATE = 78,
	TOOL_FEATURE = 80,
	TOOL_COMPRESSED = 81,
	TOOL_COMPRESSED_ALIGNED = 83,
};

bool perf_data_detect(const char *path)
{
	char magic[sizeof(MAGIC)] = "";
	struct stat status;

	if (!strcmp(path, "-") || (!stat(path, &status) && S_ISFIFO(status.st_mode)))
		return true;

	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	return pread(fd, magic, strlen(MAGIC), 0) > 0 && !strcmp(magic, MAGIC);
}

/* perf writes one CPU's records after another's, so the first in the file need not be the earliest.
 */
static void note_time(struct perf_import *import, uint64_t time)
{
	if (time && (!import->first_time ||
		     (time < import->first_time && !reducer_kept(import->reducer)))) {
		import->first_time = time;
		reducer_begin_at(import->reducer, time, import->began);
	}
	import->last_time = MAX(import->last_time, time);
}

/* The top of the stack stays, for skid correction. */
static void drop_stack(struct sample_record *sample)
{
	if (sample->flags & SAMPLE_BRANCHES_ARE_CALLS)
		sample->branch_count = 0;
	sample->flags &= ~(SAMPLE_STACK_WANTED | SAMPLE_BRANCHES_ARE_CALLS);
	sample->chain = NULL;
	sample->kernel_depth = sample->user_depth = 0;
	sample->stack_size = MIN(sample->stack_size, sizeof(uint64_t));
}

static bool import_kernel_record(struct perf_import *import, struct perf_event_header header,
				 struct cursor body)
{
	struct imported_event *event = import->events.items;
	struct record *record = &import->decoded.record;

	if (!event)
		return false;
	if (import->events.count > 1)
		event = perf_import_find(import, perf_record_id(&event->stream, header, body))
				?: event;
	if (header.type == PERF_RECORD_SAMPLE && !event->stream.measure)
		event->stream.measure = perf_import_measure(import, event);
	if (!perf_decode(&event->stream, header, &body, &import->decoded)) {
		perf_losses_add(&import->losses, header, &body, record->time);
		return !body.overrun;
	}
	note_time(import, record->time);
	if (import->same_boot && record->type == RECORD_SAMPLE &&
	    is_kernel_address(record->sample.ip))
		running_kernel_read_ahead();
	if (record->type == RECORD_SAMPLE && import->without_stacks)
		drop_stack(&record->sample);
	if (record->type == RECORD_MAP)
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
	} else if (header.type == TOOL_FINISHED_ROUND) {
		/* perf has been round every buffer since the round before ended. */
		reducer_flush(import->reducer, import->last_round);
		import->last_round = import->last_time;
	}
	return true;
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

/* All compressed records are one stream, and a record may straddle two of them. */
static bool import_compressed(struct perf_import *import, struct cursor compressed)
{
	ZSTD_inBuffer in = { compressed.at, cursor_left(&compressed), 0 };

	for (bool more = true; more;) {
		array_reserve(&import->expanded, EXPANSION_STEP);

		ZSTD_outBuffer out = { import->expanded.items,
				       import->expanded.count + EXPANSION_STEP,
				       import->expanded.count };

		if (ZSTD_isError(ZSTD_decompressStream(import->expander, &out, &in)))
			return false;
		more = in.pos < in.size || out.pos == out.size;

		struct cursor records = cursor_over(out.dst, out.pos), body;
		struct perf_event_header header;

		while (next_record(&records, &header, &body))
			if (!import_record(import, header, body))
				return false;
		if (cursor_left(&records) > UINT16_MAX)
			return false;
		import->expanded.count = cursor_left(&records);
		memmove(out.dst, records.at, cursor_left(&records));
	}
	return true;
}

/* Returns the first record that could not be read, or NULL. */
static const uint8_t *import_records(struct perf_import *import, struct cursor records)
{
	const uint8_t *released = records.at - (uintptr_t)records.at % getpagesize();

	while (cursor_left(&records)) {
		const uint8_t *start = records.at;
		struct perf_event_header header;
		struct cursor body;

		if (!next_record(&records, &header, &body))
			return start;
		if (header.type == TOOL_COMPRESSED_ALIGNED)
			body = cursor_split(&body, cursor_u64(&body));

		bool compressed =
			header.type == TOOL_COMPRESSED || header.type == TOOL_COMPRESSED_ALIGNED;

		if (compressed ? !import_compressed(import, body)
			       : !import_record(import, header, body))
			return start;
		if (start - released >= WINDOW) {
			madvise((void *)released, WINDOW, MADV_DONTNEED);
			released += WINDOW;
			progress_update("Reading", cursor_offset(&records),
					records.end - records.start);
		}
	}
	return NULL;
}

static struct cursor section(struct cursor file, struct cursor *description)
{
	cursor_seek(&file, cursor_u64(description));
	return cursor_split(&file, cursor_u64(description));
}

static bool import_features(struct perf_import *import, struct cursor file, struct cursor flags,
			    uint64_t offset)
{
	struct cursor descriptions = file;
	bool whole = true;
	uint64_t bits = 0;

	cursor_seek(&descriptions, offset);
	for (unsigned feature = 0; feature < FEATURE_BITS; feature++, bits >>= 1) {
		bits = feature % 64 ? bits : cursor_u64(&flags);
		if (!(bits & 1))
			continue;

		struct cursor bytes = section(file, &descriptions);

		whole &= !bytes.overrun && !descriptions.overrun;
		perf_import_feature(import, feature, bytes);
	}
	return whole;
}

/* Finds the records. Clears *whole if the file ends early, or perf never finished it. */
static bool import_header(struct perf_import *import, struct cursor file, struct cursor *records,
			  bool *whole)
{
	const char *magic = cursor_take(&file, strlen(MAGIC));

	if (!magic || memcmp(magic, MAGIC, strlen(MAGIC)))
		return false;
	if (cursor_u64(&file) == PIPE_HEADER_SIZE) {
		*records = file;
		return true;
	}

	uint64_t entry_size = cursor_u64(&file);
	struct cursor entries = section(file, &file);
	uint64_t offset = cursor_u64(&file), size = cursor_u64(&file);

	cursor_take(&file, 2 * sizeof(uint64_t));
	while (cursor_left(&entries)) {
		struct cursor attributes =
			cursor_split(&entries, entry_size - 2 * sizeof(uint64_t));

		if (!perf_import_event(import, attributes, section(file, &entries)))
			return false;
	}
	*records = file;
	cursor_seek(records, offset);
	*whole = size && size <= cursor_left(records);
	if (*whole) {
		records->end = records->at + size;
		*whole = import_features(import, file, file, offset + size);
	}
	return import->events.count && !file.overrun;
}

static bool import_file(struct perf_import *import, struct cursor file, GError **error)
{
	struct recording *recording = import->recording;
	struct cursor records;
	bool whole = true;

	if (!import_header(import, file, &records, &whole))
		return fail(
			error,
			"%s is not a whole perf.data: its header, at offset 0, is damaged or cut short",
			recording->path);

	const uint8_t *damage = import_records(import, records);

	reducer_flush(import->reducer, UINT64_MAX);
	recording->complete = whole && !damage;
	if (!recording->complete)
		note_add(
			recording, "incomplete",
			"%s is damaged or cut short at offset %td; only the records before that are shown.",
			recording->path, (damage ?: records.end) - file.start);
	perf_losses_account(&import->losses, recording);
	fact_set_number(recording, "origin", import->first_time);
	fact_set_number(recording, "duration", import->last_time - import->first_time);
	return true;
}

/* A pipe is read to its end first, so that there is one way to parse. */
static int open_seekable(const char *path)
{
	AUTO_CLOSE int source =
		strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
	char buffer[1 << 16];

	if (source < 0 || lseek(source, 0, SEEK_CUR) >= 0)
		return g_steal_fd(&source);

	AUTO_CLOSE int copy = memfd_create("perf.data", MFD_CLOEXEC);

	for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(source, buffer, sizeof(buffer))));)
		if (size < 0 || !file_write(copy, buffer, size))
			return -1;
	return g_steal_fd(&copy);
}

static void read_times(struct perf_import *import, int fd)
{
	struct statx status = { 0 };

	statx(fd, "", AT_EMPTY_PATH, STATX_BTIME | STATX_MTIME, &status);
	import->ended = status.stx_mtime.tv_sec * SECOND + status.stx_mtime.tv_nsec;
	import->began = status.stx_mask & STATX_BTIME
				? status.stx_btime.tv_sec * SECOND + status.stx_btime.tv_nsec
				: UINT64_MAX;
	import->began = MIN(import->began, import->ended);
	machine_set_date(import->recording, import->began);
}

static void import_free(struct perf_import *import)
{
	for_each(event, &import->events)
		g_free(event->name);
	array_free(&import->events);
	g_hash_table_unref(import->events_by_id);
	g_hash_table_unref(import->build_ids);
	perf_decoded_free(&import->decoded);
	ZSTD_freeDCtx(import->expander);
	array_free(&import->expanded);
	reducer_free(import->reducer);
}

static enum kept_detail detail_for(unsigned how)
{
	return how & IMPORT_TIMED	 ? KEEP_SAMPLES
	       : how & IMPORT_NO_THREADS ? KEEP_TOTALS_OF_ALL_THREADS
					 : KEEP_TOTALS;
}

struct recording *perf_data_read(const char *path, unsigned how, const struct search_paths *search,
				 perf_data_namer *name, void *context, GError **error)
{
	MANY_FILES;
	AUTO_CLOSE int fd = open_seekable(path);
	g_autoptr(GMappedFile) file = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, FALSE, NULL);
	g_autoptr(recording_t) recording = recording_new();

	if (!file) {
		error_set_from_errno(error, "cannot read %s", path);
		return NULL;
	}

	struct perf_import import = {
		recording,
		reducer_new(recording, 0, false),
		.events_by_id = g_hash_table_new(NULL, NULL),
		.build_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						   (GDestroyNotify)g_bytes_unref),
		.without_stacks = how & IMPORT_NO_STACKS,
		.expander = ZSTD_createDCtx(),
	};

	recording->search = search;
	reducer_observe(import.reducer, jit_observe_recorded, recording);

	read_times(&import, fd);
	fact_set_text(recording, "source", "perf");

	bool read = writer_begin_in_memory(recording, path, detail_for(how), error) &&
		    import_file(&import,
				cursor_over(g_mapped_file_get_contents(file),
					    g_mapped_file_get_length(file)),
				error);
	g_autofree int *files = reducer_module_files(import.reducer);

	read = read && name(context, recording, files, error) && writer_finish(recording, error);
	import_free(&import);
	return read ? g_steal_pointer(&recording) : NULL;
}
