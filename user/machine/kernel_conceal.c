#include "machine/kernel_conceal.h"

#include <Zydis/Zydis.h>
#include <stdbool.h>
#include <string.h>

#include "machine/running_kernel.h"

#define KERNEL_MAP_START UINT64_C(0xffffffff80000000)
#define MODULES_END UINT64_C(0xffffffffff000000)
#define KERNEL_HALF_START UINT64_C(0xff00000000000000)

enum { BREAKPOINT = 0xcc };

static bool is_in_known_code(const struct kernel_layout *layout, uint64_t address)
{
	return address - layout->base < layout->size ||
	       address - layout->kernel < kernel_image_room(layout->kernel);
}

static uint64_t concealed(const struct kernel_layout *layout, uint64_t address)
{
	if (address - layout->base < layout->size)
		return address - layout->base;
	if (address - layout->kernel < kernel_image_room(layout->kernel))
		return KERNEL_SEEN_FROM_MODULE + (address - layout->kernel);
	return 0;
}

/* Small negative numbers and masks have their high bits set too, and must stay as they are. */
static bool is_address(const struct kernel_layout *layout, uint64_t value, unsigned bits, bool wide)
{
	if (bits == 32 && !wide)
		return is_in_known_code(layout, value);
	if (is_in_known_code(layout, value))
		return true;
	return value > (bits == 64 ? KERNEL_HALF_START : KERNEL_MAP_START) && value < MODULES_END &&
	       -value & (-value - 1);
}

struct field {
	uint8_t *bytes;
	unsigned bits;
	bool relative, wide;
};

static void conceal_field(const struct kernel_layout *layout, uint64_t next, struct field field)
{
	int64_t whole;
	int32_t half;

	if (field.bits < 32)
		return;
	memcpy(field.bits == 64 ? (void *)&whole : &half, field.bytes, field.bits / 8);

	uint64_t value = field.bits == 64 ? whole : half;

	/* A distance gives the base away if it leads to a fixed address, as per-CPU data has. */
	if (field.relative)
		value = concealed(layout, layout->base + next + value) - next;
	else if (is_address(layout, value, field.bits, field.wide))
		value = concealed(layout, value);
	memcpy(field.bytes, &value, field.bits / 8);
}

static void conceal_instruction(const struct kernel_layout *layout, uint64_t offset, uint8_t *code,
				const ZydisDecodedInstruction *instruction)
{
	const ZydisDecodedInstructionRaw *raw = &instruction->raw;
	uint64_t next = offset + instruction->length;
	bool from_ip = instruction->attributes & ZYDIS_ATTRIB_HAS_MODRM && !raw->modrm.mod &&
		       raw->modrm.rm == 5;

	conceal_field(layout, next,
		      (struct field){ .bytes = code + raw->disp.offset,
				      .bits = raw->disp.size,
				      .relative = from_ip,
				      .wide = true });
	conceal_field(layout, next,
		      (struct field){ .bytes = code + raw->imm[0].offset,
				      .bits = raw->imm[0].size,
				      .relative = raw->imm[0].is_relative,
				      .wide = instruction->operand_width == 64 });
}

void kernel_conceal(const struct kernel_layout *layout, uint64_t offset, uint8_t *code, size_t size)
{
	ZydisDecodedInstruction instruction;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (size_t at = 0; at < size; at += instruction.length) {
		if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code + at, size - at,
							      &instruction))) {
			/* What cannot be decoded cannot be checked. */
			memset(code + at, BREAKPOINT, size - at);
			return;
		}
		conceal_instruction(layout, offset + at, code + at, &instruction);
	}
}
