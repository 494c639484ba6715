#include "collect/driver/decode.h"

#include <glib.h>

#include "collect/driver/memory.h"

/* The parts are handed on where they lie. */
G_STATIC_ASSERT(offsetof(struct sep_registers, sp) == X86_SP * sizeof(uint64_t));
G_STATIC_ASSERT(offsetof(struct sep_registers, flags) == X86_FLAGS * sizeof(uint64_t));
G_STATIC_ASSERT(sizeof(struct sep_branch) == sizeof(struct branch));

enum {
	REGISTER_WORDS = sizeof(struct sep_registers) / sizeof(uint64_t),
	USUAL_FLAGS = SEP_SAMPLE_REGISTERS | SEP_SAMPLE_STACK_TOP | SEP_SAMPLE_KERNEL,
};

static uint32_t translate_flags(uint32_t flags)
{
	return (flags & SEP_SAMPLE_EXACT ? SAMPLE_EXACT : 0) |
	       (flags & SEP_SAMPLE_32_BIT ? SAMPLE_32_BIT : 0) |
	       (flags & SEP_SAMPLE_KERNEL_CUT ? SAMPLE_KERNEL_CHAIN_CUT : 0) |
	       (flags & SEP_SAMPLE_FRAMES_CUT ? SAMPLE_USER_CHAIN_CUT : 0);
}

static void decode_other_parts(const uint64_t *part, uint32_t flags,
			       const struct driver_stream *stream, struct sample_record *out)
{
	out->flags |= translate_flags(flags);
	if (flags & SEP_SAMPLE_MEMORY) {
		driver_decode_memory(stream, (const void *)part, out);
		part += sizeof(struct sep_memory) / sizeof(*part);
	}
	if (flags & SEP_SAMPLE_BRANCHES) {
		out->branch_count = *part++;
		out->branches = (const void *)part;
		part += 2 * out->branch_count;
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
	if (flags & ~USUAL_FLAGS)
		decode_other_parts(part, flags, stream, out);
}
