#include "collect/perf/decode.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

/* Newer than the oldest headers that we build with. */
#define BRANCH_COUNTERS (UINT64_C(1) << 19)

static uint64_t optional(struct cursor *body, uint64_t present)
{
	return present ? cursor_u64(body) : 0;
}

static struct cursor take_counts(struct cursor *body, uint64_t format)
{
	const uint8_t *start = body->at;
	uint64_t members = format & PERF_FORMAT_GROUP ? cursor_u64(body) : 1;

	optional(body, format & PERF_FORMAT_TOTAL_TIME_ENABLED);
	optional(body, format & PERF_FORMAT_TOTAL_TIME_RUNNING);
	cursor_take_items(body, members,
			  8 * (1 + !!(format & PERF_FORMAT_ID) + !!(format & PERF_FORMAT_LOST)));
	return cursor_over(start, body->at - start);
}

static void read_chain(const struct perf_event_attr *attr, struct cursor *body,
		       struct perf_decoded *decoded)
{
	struct sample_record *sample = &decoded->record.sample;
	uint64_t count = cursor_u64(body), context = 0;
	struct cursor entries = cursor_split(body, MIN(count, UINT32_MAX) * 8);

	array_reserve(&decoded->chain, cursor_left(&entries) / 8 + 1);
	for (uint64_t *next = decoded->chain.items; cursor_left(&entries);) {
		uint64_t entry = cursor_u64(&entries);

		if (entry >= (uint64_t)PERF_CONTEXT_MAX) {
			context = entry;
		} else if (context == (uint64_t)PERF_CONTEXT_USER) {
			*next++ = entry;
			sample->user_depth++;
		} else if (context == (uint64_t)PERF_CONTEXT_KERNEL && !sample->user_depth) {
			*next++ = entry;
			sample->kernel_depth++;
		}
	}
	sample->chain = decoded->chain.items;
	sample->flags |= SAMPLE_STACK_WANTED;
	if (sample->kernel_depth + sample->user_depth >=
	    (attr->sample_max_stack ?: PERF_MAX_STACK_DEPTH))
		sample->flags |=
			sample->user_depth ? SAMPLE_USER_CHAIN_CUT : SAMPLE_KERNEL_CHAIN_CUT;
}

static void read_branches(const struct perf_event_attr *attr, struct cursor *body,
			  struct perf_decoded *decoded)
{
	struct sample_record *sample = &decoded->record.sample;
	uint64_t count = cursor_u64(body);

	optional(body, attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX);
	decoded->branches.count = 0;
	for (uint64_t i = 0; i < count && !body->overrun; i++) {
		struct perf_branch_entry entry;

		cursor_copy(body, &entry, sizeof(entry));
		array_push(&decoded->branches,
			   (struct branch){ .from = entry.from,
					    .to = entry.to,
					    .flags = entry.mispred     ? STEP_MISPREDICTED
						     : entry.predicted ? STEP_PREDICTED
								       : 0,
					    .cycles = entry.cycles });
	}
	if (attr->branch_sample_type & BRANCH_COUNTERS)
		cursor_take_items(body, count, 8);
	sample->branches = decoded->branches.items;
	sample->branch_count = decoded->branches.count;
	if (attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK)
		sample->flags |= SAMPLE_BRANCHES_ARE_CALLS;
	if (!(attr->branch_sample_type & PERF_SAMPLE_BRANCH_ANY) ||
	    (attr->branch_sample_type & PERF_SAMPLE_BRANCH_PLM_ALL &&
	     !(attr->branch_sample_type & PERF_SAMPLE_BRANCH_USER) && !attr->exclude_user))
		sample->flags |= SAMPLE_SOME_BRANCHES;
}

/* NULL unless every register that we use is there, or just those of a frame. */
static const uint64_t *read_registers(struct cursor *body, uint64_t mask, uint64_t *registers,
				      uint32_t *flags)
{
	static const uint8_t first_ten[] = { X86_AX, X86_BX, X86_CX, X86_DX, X86_SI,
					     X86_DI, X86_BP, X86_SP, X86_IP, X86_FLAGS };
	enum { SEGMENT_REGISTERS = 0xfc00, R8_BIT = 16, PAST_R15_BIT = 24 };
	uint64_t abi = cursor_u64(body);

	if (abi == PERF_SAMPLE_REGS_ABI_NONE)
		return NULL;

	struct cursor values = cursor_split(body, 8 * __builtin_popcountll(mask));
	/* A 32-bit perf does not ask for r8 to r15, which then read as 0. */
	uint64_t needed =
		abi == PERF_SAMPLE_REGS_ABI_32 ? (1 << sizeof(first_ten)) - 1 : PERF_REGISTER_MASK;

	if (mask == PERF_FRAME_REGISTER_MASK) {
		memset(registers, 0, sizeof(uint64_t[X86_REGISTERS]));
		registers[X86_BP] = cursor_u64(&values);
		registers[X86_SP] = cursor_u64(&values);
		registers[X86_IP] = cursor_u64(&values);
	} else if ((mask & needed) == needed) {
		for (size_t i = 0; i < sizeof(first_ten); i++)
			registers[first_ten[i]] = cursor_u64(&values);
		cursor_take_items(&values, __builtin_popcountll(mask & SEGMENT_REGISTERS), 8);
		cursor_copy(&values, &registers[X86_R8], 8 * (PAST_R15_BIT - R8_BIT));
	} else {
		return NULL;
	}
	if (abi == PERF_SAMPLE_REGS_ABI_32)
		*flags |= SAMPLE_32_BIT;
	return registers;
}

static void read_stack(struct cursor *body, struct sample_record *sample)
{
	uint64_t room = cursor_u64(body);
	const uint8_t *bytes = cursor_take(body, room);
	uint64_t used = optional(body, room);

	if (!bytes || !used)
		return;
	sample->stack = bytes;
	sample->stack_size = MIN(used, room);
}

/* A load that joins an earlier miss counts for the next level out, as with the driver. */
static enum memory_level level_of(union perf_mem_data_src source)
{
	enum { L2_MISS_BUFFER = 5, MEMORY_SIDE_CACHE = 6 }; /* Lion Cove's, in Linux 6.11 */
	uint64_t served = source.mem_lvl & PERF_MEM_LVL_HIT ? source.mem_lvl : 0;
	unsigned number = source.mem_lvl_num;

	if (source.mem_snoop & PERF_MEM_SNOOP_HITM)
		return LEVEL_OTHER_CORE;
	if (source.mem_remote)
		return LEVEL_REMOTE;
	/* Before Zen 4, IBS has one code for L3 and the node's other caches: both bits are set. */
	if (served & PERF_MEM_LVL_L3 || number == L2_MISS_BUFFER)
		return LEVEL_L3;
	if (served & (PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2 | PERF_MEM_LVL_REM_CCE1 |
		      PERF_MEM_LVL_REM_CCE2))
		return LEVEL_REMOTE;
	if (served & PERF_MEM_LVL_LOC_RAM || number == PERF_MEM_LVLNUM_RAM ||
	    number == PERF_MEM_LVLNUM_PMEM || number == PERF_MEM_LVLNUM_L4 ||
	    number == MEMORY_SIDE_CACHE)
		return LEVEL_RAM;
	if (served & (PERF_MEM_LVL_L2 | PERF_MEM_LVL_LFB))
		return LEVEL_L2;
	return served & PERF_MEM_LVL_L1 ? LEVEL_L1 : LEVEL_UNKNOWN;
}

static void read_optional_parts(const struct perf_event_attr *attr, struct cursor *body,
				struct perf_decoded *decoded)
{
	struct sample_record *sample = &decoded->record.sample;
	uint64_t type = attr->sample_type;

	if (type & PERF_SAMPLE_READ)
		decoded->counts = take_counts(body, attr->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN)
		read_chain(attr, body, decoded);
	if (type & PERF_SAMPLE_RAW)
		decoded->raw = cursor_split(body, cursor_u32(body));
	if (type & PERF_SAMPLE_BRANCH_STACK)
		read_branches(attr, body, decoded);
	if (type & PERF_SAMPLE_REGS_USER)
		sample->user_registers = read_registers(body, attr->sample_regs_user,
							decoded->registers[0], &sample->flags);
	if (type & PERF_SAMPLE_STACK_USER)
		read_stack(body, sample);
	sample->latency = optional(body, type & PERF_SAMPLE_WEIGHT_TYPE);
	if (type & PERF_SAMPLE_DATA_SRC) {
		union perf_mem_data_src source = { .val = cursor_u64(body) };

		sample->level = level_of(source);
		sample->flags |= source.mem_op & PERF_MEM_OP_STORE ? SAMPLE_STORE : 0;
	}
	optional(body, type & PERF_SAMPLE_TRANSACTION);
	if (type & PERF_SAMPLE_REGS_INTR)
		sample->registers = read_registers(body, attr->sample_regs_intr,
						   decoded->registers[1], &sample->flags);
	else if (sample->user_registers && attr->sample_regs_user != PERF_FRAME_REGISTER_MASK &&
		 sample->user_registers[X86_IP] == sample->ip)
		sample->registers = sample->user_registers;
	optional(body, type & PERF_SAMPLE_PHYS_ADDR);
	decoded->cgroup = optional(body, type & PERF_SAMPLE_CGROUP);
}

/* The fields of a PERF_RECORD_SAMPLE come in the order in which they are read here. */
static bool decode_sample(const struct perf_stream *stream, uint16_t misc, struct cursor *body,
			  struct perf_decoded *decoded)
{
	const uint64_t fixed_parts = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
				     PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
				     PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD;
	const struct perf_event_attr *attr = &stream->attr;
	struct record *record = &decoded->record;
	struct sample_record *sample = &record->sample;
	uint64_t type = attr->sample_type;

	*sample = (struct sample_record){ .event_type = stream->event_type,
					  .flags = misc & PERF_RECORD_MISC_EXACT_IP ? SAMPLE_EXACT
										    : 0 };
	record->type = RECORD_SAMPLE;
	record->name = NULL;
	optional(body, type & PERF_SAMPLE_IDENTIFIER);
	sample->ip = optional(body, type & PERF_SAMPLE_IP);

	uint64_t ids = optional(body, type & PERF_SAMPLE_TID);

	record->pid = ids;
	record->tid = ids >> 32;
	record->time = optional(body, type & PERF_SAMPLE_TIME);
	sample->data_address = optional(body, type & PERF_SAMPLE_ADDR);
	optional(body, type & PERF_SAMPLE_ID);
	optional(body, type & PERF_SAMPLE_STREAM_ID);
	if (type & PERF_SAMPLE_CPU)
		record->cpu = cursor_u64(body);
	sample->weight = type & PERF_SAMPLE_PERIOD ? cursor_u64(body)
			 : attr->freq		   ? 1
						   : attr->sample_period;
	sample->weight *= stream->scale ?: 1;
	if (type & ~fixed_parts)
		read_optional_parts(attr, body, decoded);
	if (G_UNLIKELY(perf_is_from_guest(misc)))
		*sample = (struct sample_record){ .weight = sample->weight,
						  .event_type = sample->event_type,
						  .flags = SAMPLE_IN_GUEST };
	return !body->overrun;
}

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
		return decode_sample(stream, header.misc, body, decoded);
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
