/*
 * How to get from a frame of x86 code to its caller's, and the step that does it. This header
 * needs no library and allocates nothing, so it also serves code inside a profiled program.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* DWARF's numbers for x86-64. In 32-bit code %esi and %edi survive calls, as R12 and R13. */
enum cfi_register {
	CFI_AX,
	CFI_DX,
	CFI_CX,
	CFI_BX,
	CFI_SI,
	CFI_DI,
	CFI_BP,
	CFI_SP,
	CFI_R8,
	CFI_R12 = 12,
	CFI_R13,
	CFI_R14,
	CFI_R15,
	CFI_IP,
	CFI_REGISTERS,
	CFI_CFA = CFI_REGISTERS, /* as a base: the stack pointer before the call */
};

/* The registers that survive a call. */
#define CFI_PRESERVED (1u << CFI_BX | 1u << CFI_BP | 0xfu << CFI_R12)

enum cfi_kind {
	CFI_NONE, /* no table covers the address */
	CFI_CALLED,
	CFI_OUTERMOST, /* the first frame of a thread */
	CFI_SIGNAL, /* the stack pointer is at the kernel's ucontext_t */
	CFI_UNUSABLE, /* the stack is being switched, as in longjmp */
};

/* The caller's value of `target` is at base + offset, or is that sum itself. */
struct cfi_save {
	int32_t offset;
	uint8_t target, base;
	uint16_t in_memory;
};

enum { CFI_MOST_SAVES = 7 };

/* It has no padding and unused parts are zero, so rules can be compared as bytes. */
struct cfi_rule {
	uint8_t kind; /* enum cfi_kind; the rest describes CFI_CALLED */
	uint8_t save_count;
	uint16_t lost; /* bit n: register n cannot be recovered */
	/* The CFA is base + index * scale + offset; if `loaded`, the word there plus `addend`. */
	uint8_t base, index, scale, loaded;
	int32_t offset, addend;
	struct cfi_save saves[CFI_MOST_SAVES]; /* the first is the return address */
};

struct cfi_frame {
	uint64_t registers[CFI_REGISTERS + 1];
	uint32_t known; /* a bit for each */
};

/* The memory that may be read: `size` bytes that stood at `address`. */
struct cfi_stack {
	uint64_t address, size;
	const uint8_t *bytes;
	bool is_32_bit;
};

enum cfi_outcome { CFI_STEPPED, CFI_BEYOND_STACK, CFI_STUCK };

/* The rule of code that has done `push %rbp; mov %rsp,%rbp`, and about which no more is known. */
#define CFI_FRAME_POINTER_RULE(word)                                    \
	((struct cfi_rule){ .kind = CFI_CALLED,                         \
			    .save_count = 2,                            \
			    .lost = CFI_PRESERVED & ~(1u << CFI_BP),    \
			    .base = CFI_BP,                             \
			    .offset = 2 * (word),                       \
			    .saves = { { -(word), CFI_IP, CFI_CFA, 1 }, \
				       { -2 * (word), CFI_BP, CFI_CFA, 1 } } })

static inline int cfi_word_size(const struct cfi_stack *stack)
{
	return stack->is_32_bit ? 4 : 8;
}

static inline bool cfi_stack_read(const struct cfi_stack *stack, uint64_t address, uint64_t *word)
{
	uint64_t offset = address - stack->address;
	uint32_t narrow;

	if (offset >= stack->size || stack->size - offset < (uint64_t)cfi_word_size(stack))
		return false;
	if (stack->is_32_bit) {
		memcpy(&narrow, stack->bytes + offset, sizeof(narrow));
		*word = narrow;
	} else {
		memcpy(word, stack->bytes + offset, sizeof(*word));
	}
	return true;
}

static inline enum cfi_outcome cfi_find_cfa(const struct cfi_rule *rule,
					    const struct cfi_stack *stack,
					    const struct cfi_frame *frame, uint64_t *cfa)
{
	if (!(frame->known >> rule->base & 1) ||
	    (rule->scale && !(frame->known >> rule->index & 1)))
		return CFI_STUCK;
	*cfa = frame->registers[rule->base] + frame->registers[rule->index] * rule->scale +
	       rule->offset;
	if (rule->loaded) {
		if (!cfi_stack_read(stack, *cfa, cfa))
			return *cfa < stack->address ? CFI_STUCK : CFI_BEYOND_STACK;
		*cfa += rule->addend;
	}
	/* Equal only where the return address is in a register, which cannot happen twice. */
	return *cfa >= frame->registers[CFI_SP] + rule->saves[0].in_memory ? CFI_STEPPED
									   : CFI_STUCK;
}

/* Turns a frame into its caller's by a CFI_CALLED rule. On failure the frame stays as it was. */
static inline enum cfi_outcome cfi_step(const struct cfi_rule *rule, const struct cfi_stack *stack,
					struct cfi_frame *frame)
{
	uint64_t cfa, values[CFI_MOST_SAVES], *registers = frame->registers;
	enum cfi_outcome outcome = cfi_find_cfa(rule, stack, frame, &cfa);
	uint32_t usable = frame->known | 1u << CFI_CFA;
	uint32_t known = (frame->known & CFI_PRESERVED & ~rule->lost) | 1u << CFI_SP;

	if (outcome != CFI_STEPPED)
		return outcome;
	registers[CFI_CFA] = cfa;
	for (unsigned i = 0; i < rule->save_count; i++) {
		const struct cfi_save *save = &rule->saves[i];
		uint64_t at = registers[save->base] + save->offset;
		bool found = usable >> save->base & 1;

		values[i] = at;
		/* In an epilogue, tables go on naming the slots of registers already popped. */
		if (found && save->in_memory && i && (at < registers[CFI_SP] || at >= cfa)) {
			values[i] = registers[save->target];
			continue;
		}
		if (found && save->in_memory)
			found = cfi_stack_read(stack, at, &values[i]);
		if (!found && !i)
			return save->in_memory ? CFI_BEYOND_STACK : CFI_STUCK;
		known = (known & ~(1u << save->target)) | (uint32_t)found << save->target;
	}
	for (unsigned i = 0; i < rule->save_count; i++)
		registers[rule->saves[i].target] = values[i];
	registers[CFI_SP] = cfa;
	frame->known = known;
	return CFI_STEPPED;
}

/* Turns a CFI_SIGNAL frame into the interrupted one, whose address is not a return address. */
static inline enum cfi_outcome cfi_step_signal(const struct cfi_stack *stack,
					       struct cfi_frame *frame)
{
	/* Where the kernel's struct sigcontext has each register, in words. */
	static const uint8_t slots[2][CFI_REGISTERS] = {
		{ 13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16 },
		{ 11, 9, 10, 8, [CFI_BP] = 6, 7, [CFI_R12] = 5, 4, [CFI_IP] = 14 },
	};
	struct cfi_frame interrupted = { .known = (1u << CFI_REGISTERS) - 1 };
	uint64_t sp = frame->registers[CFI_SP], context = sp + 40, info;

	/* The signal's number comes first, then either the context or a pointer to its details. */
	if (stack->is_32_bit)
		context = sp + (cfi_stack_read(stack, sp + 4, &info) && info == sp + 12 ? 160 : 4);
	for (unsigned n = 0; n < CFI_REGISTERS; n++)
		if (!cfi_stack_read(stack,
				    context + cfi_word_size(stack) * slots[stack->is_32_bit][n],
				    &interrupted.registers[n]))
			return CFI_BEYOND_STACK;
	*frame = interrupted;
	return CFI_STEPPED;
}
