#include "collect/driver/decode.h"

#include <glib.h>

/* The parts are handed on where they lie. */
G_STATIC_ASSERT(offsetof(struct sep_registers, sp) == X86_SP * sizeof(uint64_t));
G_STATIC_ASSERT(offsetof(struct sep_registers, flags) == X86_FLAGS * sizeof(uint64_t));
G_STATIC_ASSERT(sizeof(struct sep_branch) == sizeof(struct branch));
G_STATIC_ASSERT(SEP_BRANCH_MISPREDICTED == STEP_MISPREDICTED &&
		SEP_BRANCH_PREDICTED == STEP_PREDICTED);

enum {
	REGISTER_WORDS = sizeof(struct sep_registers) / sizeof(uint64_t),
	IBS_LOAD = 1 << 0,
	IBS_STORE = 1 << 1,
	IBS_MISSED_L1 = 1 << 7,
	IBS_JOINED_A_MISS = 1 << 16,
	IBS_MISSED_L2 = 1 << 20,
	IBS_PREFETCH = 1 << 21,
	IBS_REMOTE_NODE = 1 << 4,
	IBS_LINE_WAS_CLEAN = 1 << 5,
};

/* Only a hybrid processor tells its cores' type, but it does so for designs that we do not know. */
static bool is_small_core(const struct driver_stream *stream)
{
	return stream->design & SMALL_CORES || stream->pmu->core_type >> 24 == SMALL_CORE;
}

/* A load that joins a miss in flight is given as L2: all that is known is that it missed L1. */
static enum memory_level pebs_level(const struct driver_stream *stream, uint64_t source)
{
	static const uint8_t usual[16] = {
		[0x1] = LEVEL_L1,	  [0x2] = LEVEL_L2,	[0x3] = LEVEL_L2,
		[0x4] = LEVEL_L3,	  [0x5] = LEVEL_L3,	[0x6] = LEVEL_L3,
		[0x7] = LEVEL_OTHER_CORE, [0x8] = LEVEL_RAM,	[0x9] = LEVEL_REMOTE,
		[0xa] = LEVEL_RAM,	  [0xb] = LEVEL_REMOTE, [0xc] = LEVEL_REMOTE,
		[0xd] = LEVEL_REMOTE,
	};
	static const uint8_t lion_cove[256] = {
		[0x01] = LEVEL_L1,  [0x02] = LEVEL_L1,	       [0x03] = LEVEL_L2,
		[0x05] = LEVEL_L2,  [0x06] = LEVEL_L3,	       [0x08] = LEVEL_L3,
		[0x0c] = LEVEL_L3,  [0x0d] = LEVEL_OTHER_CORE, [0x0f] = LEVEL_OTHER_CORE,
		[0x10] = LEVEL_RAM, [0x11] = LEVEL_RAM,
	};
	const struct sep_pmu_info *pmu = stream->pmu;
	bool small = is_small_core(stream), gracemont = stream->design == GRACEMONT;
	unsigned code = source & 0xf;

	if (stream->design == OTHER_INTEL)
		return LEVEL_UNKNOWN;
	if (stream->design == LION_COVE)
		return lion_cove[source & 0xff];
	if (small && code >= 6 && code <= 8)
		return (gracemont ? code != 8 : code == 8) ? LEVEL_OTHER_CORE : LEVEL_L3;
	if (pmu->pebs_format == 2 && (code == 0x8 || code == 0xc))
		return code == 0x8 ? LEVEL_REMOTE : LEVEL_RAM;
	return usual[code];
}

static void decode_pebs(const struct driver_stream *stream, const struct sep_memory *memory,
			struct sample_record *sample)
{
	uint16_t code = stream->assignment->code;
	bool small = is_small_core(stream);
	bool timed_store = code == 0x02cd || (small && code == 0x06d0);

	if (timed_store || ((code & 0xff) == 0xd0 && !small && (code & 0x0300) == 0x0200) ||
	    code == 0x82d0)
		sample->flags |= SAMPLE_STORE;
	/* For other events the two fields hold something else, or nothing. */
	if (!timed_store && stream->assignment->extra_register != SEP_EXTRA_LOAD_LATENCY)
		return;
	sample->level = pebs_level(stream, memory->source);
	/* From Golden Cove on, the cache's share of the latency has a field of its own. */
	sample->latency = (uint16_t)(memory->detail >> 32) ?: (uint16_t)memory->detail;
}

static enum memory_level ibs_load_level(const struct sep_pmu_info *pmu, uint64_t source)
{
	bool zen4 = pmu->features & SEP_PMU_IBS_ZEN4;
	unsigned code = (source & 7) | (zen4 ? source >> 3 & 0x18 : 0);
	bool own_l3 = code == (zen4 ? 1 : 2);
	bool far_cache = zen4 ? code == 2 || code == 5 : code == 4;
	bool ram = code == 3 || (zen4 && (code == 6 || code == 8));

	/* Zen 3 does not say whether the line had been written. */
	if (own_l3)
		return source & IBS_LINE_WAS_CLEAN || (pmu->family == 0x19 && !zen4)
			       ? LEVEL_L3
			       : LEVEL_OTHER_CORE;
	if (!far_cache && !ram)
		return LEVEL_UNKNOWN;
	return source & IBS_REMOTE_NODE ? LEVEL_REMOTE : ram ? LEVEL_RAM : LEVEL_OTHER_CORE;
}

static void decode_ibs(const struct sep_pmu_info *pmu, const struct sep_memory *memory,
		       struct sample_record *sample)
{
	uint64_t detail = memory->detail;
	/* Erratum 1293: for these, the first Zen 3 parts misreport all that lies beyond L1. */
	bool unreliable = pmu->family == 0x19 && pmu->model <= 0xf &&
			  detail & (IBS_JOINED_A_MISS | IBS_PREFETCH);

	if (!(detail & (IBS_LOAD | IBS_STORE)))
		return;
	if (!(detail & IBS_LOAD))
		sample->flags |= SAMPLE_STORE;
	else if (detail & IBS_MISSED_L1)
		sample->latency = (uint16_t)(detail >> 32);
	if (!(detail & IBS_MISSED_L1))
		sample->level = LEVEL_L1;
	else if (!unreliable && !(detail & IBS_MISSED_L2))
		sample->level = LEVEL_L2;
	else if (!unreliable && detail & IBS_LOAD)
		sample->level = ibs_load_level(pmu, memory->source);
}

void driver_decode(const struct sep_sample *sample, const struct driver_stream *stream,
		   uint32_t cpu, struct record *record)
{
	const uint64_t *part = (const void *)(sample + 1);
	uint32_t flags = sample->header.flags;
	struct sample_record *out = &record->sample;

	record->time = sample->time;
	record->type = RECORD_SAMPLE;
	record->cpu = cpu;
	record->pid = sample->pid;
	record->tid = sample->tid;
	record->name = NULL;
	*out = stream->blank;
	out->flags |= (flags & SEP_SAMPLE_EXACT ? SAMPLE_EXACT : 0) |
		      (flags & SEP_SAMPLE_32_BIT ? SAMPLE_32_BIT : 0) |
		      (flags & SEP_SAMPLE_KERNEL_CUT ? SAMPLE_KERNEL_CHAIN_CUT : 0) |
		      (flags & SEP_SAMPLE_FRAMES_CUT ? SAMPLE_USER_CHAIN_CUT : 0);
	out->ip = sample->ip;
	out->weight = sample->period * stream->scale;
	if (flags & SEP_SAMPLE_REGISTERS) {
		out->registers = part;
		part += REGISTER_WORDS;
		if (!(flags & SEP_SAMPLE_KERNEL)) {
			out->user_registers = out->registers;
			out->stack = (const uint8_t *)(part - 1);
			out->stack_size = flags & SEP_SAMPLE_STACK_TOP ? sizeof(*part) : 0;
		}
	}
	if (flags & SEP_SAMPLE_MEMORY) {
		const struct sep_memory *memory = (const void *)part;

		out->data_address = memory->address;
		if (stream->pmu->vendor == SEP_VENDOR_AMD)
			decode_ibs(stream->pmu, memory, out);
		else
			decode_pebs(stream, memory, out);
		part += sizeof(struct sep_memory) / sizeof(*part);
	}
	if (flags & SEP_SAMPLE_BRANCHES) {
		const struct sep_branches *list = (const void *)part;

		out->branch_count = list->count;
		out->overrun = list->overrun;
		out->branches = (const void *)list->newest_first;
		part = (const void *)(list->newest_first + list->count);
	}
	if (flags & SEP_SAMPLE_USER_REGISTERS) {
		out->user_registers = part;
		part += REGISTER_WORDS;
	}
	if (flags & SEP_SAMPLE_CHAIN) {
		const struct sep_chain *chain = (const void *)part++;

		out->kernel_depth = chain->kernel_depth;
		out->user_depth = chain->user_depth;
		out->chain = part;
		part += chain->kernel_depth + chain->user_depth;
	}
	if (flags & SEP_SAMPLE_USER_STACK) {
		out->stack_size = *part * sizeof(*part);
		out->stack = (const uint8_t *)(part + 1);
	}
}
