#include "reduce/repeats.h"

#include <asm/processor-flags.h>
#include <emmintrin.h>
#include <xxhash.h>

#include "reduce/state.h"
#include "store/writer.h"

enum {
	SLOT_BITS = 12,
	/* Those that point.c keeps. */
	TELLING_FLAGS = X86_EFLAGS_CF | X86_EFLAGS_PF | X86_EFLAGS_ZF | X86_EFLAGS_SF |
			X86_EFLAGS_OF | X86_EFLAGS_RF,
	RCX_ZERO = X86_EFLAGS_FIXED,
};

/* Compares halves, two registers at a time, so it may also say yes to a near miss. */
static bool may_hold(const uint64_t *registers, uint64_t address)
{
	__m128i wanted = _mm_set1_epi64x(address), found = _mm_setzero_si128();

#pragma GCC unroll 8
	for (unsigned n = X86_AX; n <= X86_R15; n += 2)
		found |= _mm_cmpeq_epi32(_mm_loadu_si128((const void *)&registers[n]), wanted);
	return _mm_movemask_epi8(found) & 0x0f0f;
}

static bool make_key(const struct reducer *reducer, const struct record *record,
		     struct repeat_key *key)
{
	const struct sample_record *sample = &record->sample;
	const uint64_t *registers = sample->registers;

	if (sample->branch_count | sample->data_address | sample->latency | sample->level ||
	    sample->stack_size > sizeof(uint64_t[REPEAT_STACK_WORDS]) ||
	    sample->flags & SAMPLE_32_BIT || (sample->flags | sample->event_type) > UINT16_MAX)
		return false;
	*key = (struct repeat_key){ .ip = sample->ip,
				    .context = record->pid,
				    .tid = record->tid,
				    .era = reducer->repeats.era,
				    .event_type = sample->event_type,
				    .flags = sample->flags };
	if (registers) {
		if (may_hold(registers, sample->ip))
			return false;
		key->state =
			(registers[X86_FLAGS] & TELLING_FLAGS) | (registers[X86_CX] ? 0 : RCX_ZERO);
	}
	if (!(sample->flags & SAMPLE_STACK_WANTED))
		return true;
	if (!sample->user_depth || sample->kernel_depth || !registers ||
	    sample->user_registers != registers)
		return false;
	key->context ^= XXH3_64bits(sample->chain, sample->user_depth * sizeof(*sample->chain)) ^
			registers[X86_SP] ^ registers[X86_BP] * 0x9e3779b97f4a7c15;
	return true;
}

/* A word counts if it could be a return address, or a saved frame pointer. */
static bool matters(struct program *program, const struct sample_record *sample, uint64_t word)
{
	enum { LARGEST_FRAME = 1 << 30, FIRST_PAGE = 4096 };
	const struct mapping *mapping =
		word > FIRST_PAGE ? space_find(&program->space, word - 1) : NULL;

	return (mapping && mapping->executable) ||
	       (sample->chain && word - sample->registers[X86_SP] < LARGEST_FRAME);
}

static bool has_same_stack(struct repeat *repeat, const struct sample_record *sample)
{
	if (repeat->stack_size != sample->stack_size)
		return false;
	for (size_t i = 0; i < sample->stack_size / sizeof(uint64_t); i++) {
		uint64_t word;

		memcpy(&word, sample->stack + i * sizeof(word), sizeof(word));
		if (G_LIKELY(word == repeat->words[i]))
			continue;
		if (matters(repeat->program, sample, word) ||
		    (repeat->words[i] && matters(repeat->program, sample, repeat->words[i])))
			return false;
		repeat->words[i] = 0; /* known not to matter */
	}
	return true;
}

struct repeat *repeats_find(struct reducer *reducer, const struct record *record)
{
	const struct sample_record *sample = &record->sample;
	struct repeat_key key;

	if (!make_key(reducer, record, &key))
		return NULL;
	if (G_UNLIKELY(!reducer->repeats.slots))
		reducer->repeats.slots = g_new0(struct repeat, 1 << SLOT_BITS);

	uint64_t mixed = key.ip ^ key.context ^ (uint64_t)(key.state + key.tid * 31) << 24 ^
			 (uint64_t)key.event_type << 56 ^ (uint64_t)key.flags << 40;
	struct repeat *repeat =
		&reducer->repeats.slots[mixed * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS)];

	if (repeat->program && !memcmp(&repeat->key, &key, sizeof(key)) &&
	    has_same_stack(repeat, sample))
		return repeat;
	repeat->key = key;
	repeat->program = NULL;
	repeat->stack_size = sample->stack_size;
	if (sample->stack_size)
		memcpy(repeat->words, sample->stack, sample->stack_size);
	return repeat;
}

void repeat_store(struct reducer *reducer, const struct repeat *repeat, const struct record *record)
{
	reducer->kept++;
	writer_add(reducer->recording,
		   &(struct sample){ repeat->point, repeat->stack, repeat->thread, record->cpu,
				     repeat->mark, .count = 1, .weight = record->sample.weight,
				     .time = record->time - MIN(record->time, reducer->origin) });
}

/* With everything in line, the record is never built and the tests of what it lacks fall away. */
__attribute__((flatten)) bool reducer_take_repeat(struct reducer *reducer,
						  const struct flat_sample *flat)
{
	const struct record record = { flat->time,
				       RECORD_SAMPLE,
				       flat->cpu,
				       flat->pid,
				       flat->tid,
				       .sample = { flat->registers[X86_IP], flat->weight,
						   flat->event_type, .registers = flat->registers,
						   .stack = (const uint8_t *)(flat->registers +
									      X86_REGISTERS),
						   .stack_size = sizeof(uint64_t) } };
	const struct repeat *repeat = repeats_find(reducer, &record);

	if (!repeat || !repeat->program)
		return false;
	repeat_store(reducer, repeat, &record);
	return true;
}
