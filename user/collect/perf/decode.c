#include "collect/perf/decode.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

static size_t bytes_of(uint64_t fields)
{
	return 8 * __builtin_popcountll(fields);
}

/* Other records than samples end with some of a sample's fields. */
static void read_trailer(const struct perf_event_attr *attr, struct cursor body,
			 struct record *record)
{
	uint64_t type = attr->sample_id_all ? attr->sample_type : 0;
	uint64_t ids = type & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID);
	size_t size = bytes_of(ids | (type & (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
					      PERF_SAMPLE_IDENTIFIER)));

	cursor_take(&body, cursor_left(&body) - size);
	if (type & PERF_SAMPLE_TID) {
		record->pid = cursor_u32(&body);
		record->tid = cursor_u32(&body);
	}
	if (type & PERF_SAMPLE_TIME)
		record->time = cursor_u64(&body);
	cursor_take(&body, bytes_of(ids));
	if (type & PERF_SAMPLE_CPU)
		record->cpu = cursor_u32(&body);
}

uint64_t perf_record_id(const struct perf_stream *stream, struct perf_event_header header,
			struct cursor body)
{
	uint64_t type = stream->attr.sample_type;
	uint64_t before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
	uint64_t after = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;

	if (type & PERF_SAMPLE_IDENTIFIER)
		before = after = 0;
	else if (!(type & PERF_SAMPLE_ID))
		return 0;
	if (header.type == PERF_RECORD_SAMPLE)
		cursor_take(&body, bytes_of(type & before));
	else if (stream->attr.sample_id_all)
		cursor_take(&body, cursor_left(&body) - 8 - bytes_of(type & after));
	else
		return 0;
	return cursor_u64(&body);
}

enum { ROOM_FOR_BUILD_ID = 20 };

/*
 * Once the kernel has given one event a build id, it leaves the flag set for those that follow and
 * get an inode. perf also adds ids to the records of an event that did not ask, so go by the form.
 */
static bool holds_build_id(const struct perf_event_attr *attr, struct cursor body, uint16_t misc)
{
	static const uint8_t zeros[ROOM_FOR_BUILD_ID];
	uint32_t size = cursor_u32(&body);
	const uint8_t *id = cursor_take(&body, ROOM_FOR_BUILD_ID);

	return misc & PERF_RECORD_MISC_MMAP_BUILD_ID &&
	       (attr->build_id || (id && size && size <= ROOM_FOR_BUILD_ID &&
				   !memcmp(id + size, zeros, ROOM_FOR_BUILD_ID - size)));
}

static void read_identity(struct cursor *body, bool is_build_id, struct map_record *map)
{
	if (is_build_id) {
		uint8_t size = cursor_u32(body);

		map->build_id_size = MIN(size, ROOM_FOR_BUILD_ID);
		cursor_copy(body, map->build_id, ROOM_FOR_BUILD_ID);
		return;
	}

	uint32_t major = cursor_u32(body), minor = cursor_u32(body);

	map->device = makedev(major, minor);
	map->inode = cursor_u64(body);
	cursor_u64(body);
}

static void read_map(const struct perf_event_attr *attr, struct perf_event_header header,
		     struct cursor *body, struct record *record)
{
	struct map_record *map = &record->map;

	record->type = RECORD_MAP;
	record->pid = cursor_u32(body);
	record->tid = cursor_u32(body);
	map->start = cursor_u64(body);
	map->size = cursor_u64(body);
	map->offset = cursor_u64(body);
	map->executable = !(header.misc & PERF_RECORD_MISC_MMAP_DATA);
	if (header.type == PERF_RECORD_MMAP2) {
		read_identity(body, holds_build_id(attr, *body, header.misc), map);
		map->executable = cursor_u64(body) & PROT_EXEC;
	}
	record->name = cursor_string(body);
}

static void read_task(struct perf_event_header header, struct cursor *body, struct record *record)
{
	record->type = header.type == PERF_RECORD_FORK ? RECORD_FORK : RECORD_EXIT;
	record->pid = cursor_u32(body);
	record->fork.parent_pid = cursor_u32(body);
	record->tid = cursor_u32(body);
	record->fork.parent_tid = cursor_u32(body);
	/* perf describes a process that was already running as a fork that inherits nothing. */
	if (record->type == RECORD_FORK && header.misc & PERF_RECORD_MISC_FORK_EXEC &&
	    record->pid == record->tid)
		record->type = RECORD_EXEC;
}

static void read_kernel_symbol(struct cursor *body, struct record *record)
{
	record->pid = KERNEL_PID;
	record->map.start = cursor_u64(body);
	record->map.size = cursor_u32(body);
	record->map.kind = MODULE_KERNEL_CODE;
	record->map.executable = true;
	cursor_u16(body);
	record->type =
		cursor_u16(body) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER ? RECORD_UNMAP : RECORD_MAP;
	record->name = cursor_string(body);
}

bool perf_decode(const struct perf_stream *stream, struct perf_event_header header,
		 struct cursor *body, struct perf_decoded *decoded)
{
	struct record *record = &decoded->record;
	uint32_t cpu = record->cpu;

	if (header.type == PERF_RECORD_SAMPLE)
		return perf_decode_sample(stream, header.misc, body, decoded);
	memset(record, 0, sizeof(*record));
	record->cpu = cpu;
	read_trailer(&stream->attr, *body, record);
	switch (header.type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		if (perf_is_from_guest(header.misc))
			return false;
		read_map(&stream->attr, header, body, record);
		break;
	case PERF_RECORD_COMM:
		record->type =
			header.misc & PERF_RECORD_MISC_COMM_EXEC ? RECORD_EXEC : RECORD_RENAME;
		record->pid = cursor_u32(body);
		record->tid = cursor_u32(body);
		record->name = cursor_string(body);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		read_task(header, body, record);
		break;
	case PERF_RECORD_KSYMBOL:
		read_kernel_symbol(body, record);
		break;
	default:
		return false;
	}
	return !body->overrun;
}

void perf_decoded_free(struct perf_decoded *decoded)
{
	array_free(&decoded->chain);
	array_free(&decoded->branches);
}
