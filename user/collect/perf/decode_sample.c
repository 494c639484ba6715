/* The fields of a PERF_RECORD_SAMPLE, in the order in which the kernel writes them. */
#include "collect/perf/decode.h"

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
		array_push(&decoded->branches, (struct branch){ entry.from, entry.to });
	}
	if (attr->branch_sample_type & BRANCH_COUNTERS)
		cursor_take_items(body, count, 8);
	sample->branches = decoded->branches.items;
	sample->branch_count = decoded->branches.count;
	if (attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK)
		sample->flags |= SAMPLE_BRANCHES_ARE_CALLS;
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
}

bool perf_decode_sample(const struct perf_stream *stream, uint16_t misc, struct cursor *body,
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
