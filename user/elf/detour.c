#include "elf/detour.h"

#include "x86/instruction.h"
#include "x86/instruction_zydis.h"

enum { OPCODE_JUMP = 0xe9, OPCODE_INDIRECT = 0xff, MODRM_JUMP_RIP = 0x25 };

struct mover {
	struct detour *detour;
	struct elf_file *file;
	uint64_t start;
	ZydisDecoder zydis;
};

static bool decode(const struct mover *mover, uint64_t address, ZydisDecodedInstruction *decoded)
{
	const struct segment *segment = elf_file_segment_at(mover->file, address);
	uint64_t left = segment ? segment->address + segment->file_size - address : 0;
	uint64_t size = MIN(left, ZYDIS_MAX_INSTRUCTION_LENGTH);
	const uint8_t *bytes = elf_file_bytes(mover->file, address, size);

	return bytes && ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&mover->zydis, NULL, bytes, size,
								   decoded));
}

static void put(struct mover *mover, const void *bytes, size_t size)
{
	struct detour *detour = mover->detour;

	g_assert(detour->size + size <= sizeof(detour->code));
	memcpy(detour->code + detour->size, bytes, size);
	detour->size += size;
}

#define PUT(mover, ...) put(mover, (uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

/* Points a field of the instruction that was just put at `target`. */
static void aim(struct mover *mover, unsigned from_end, uint64_t target)
{
	struct detour *detour = mover->detour;
	int32_t distance = target - (mover->start + detour->size);

	memcpy(detour->code + detour->size - from_end, &distance, sizeof(distance));
	detour->distances |= UINT64_C(1) << (detour->size - from_end);
}

static void put_distance(struct mover *mover, uint64_t target)
{
	PUT(mover, 0, 0, 0, 0);
	aim(mover, 4, target);
}

/* A moved call must return to the function itself, where unwinders know their way. */
static void put_return_address(struct mover *mover, uint64_t address)
{
	PUT(mover, 0x50, 0x48, 0x8d, 0x05); /* push %rax; lea address(%rip), %rax */
	put_distance(mover, address);
	PUT(mover, 0x48, 0x87, 0x04, 0x24); /* xchg %rax, (%rsp) */
}

static bool move_branch(struct mover *mover, const ZydisDecodedInstruction *decoded, uint64_t next)
{
	unsigned row = decoded->opcode & 0xf0;

	if (decoded->mnemonic == ZYDIS_MNEMONIC_CALL)
		put_return_address(mover, next);
	if (decoded->mnemonic == ZYDIS_MNEMONIC_CALL || decoded->mnemonic == ZYDIS_MNEMONIC_JMP)
		PUT(mover, OPCODE_JUMP);
	else if (decoded->meta.category == ZYDIS_CATEGORY_COND_BR && (row == 0x70 || row == 0x80))
		PUT(mover, 0x0f, 0x80 | (decoded->opcode & 0xf));
	else
		return false;
	put_distance(mover, next + decoded->raw.imm[0].value.s);
	return true;
}

static bool move(struct mover *mover, const ZydisDecodedInstruction *decoded, uint64_t address)
{
	uint64_t next = address + decoded->length;
	bool relative = decoded->attributes & ZYDIS_ATTRIB_IS_RELATIVE;

	if (decoded->raw.imm[0].is_relative)
		return move_branch(mover, decoded, next);
	if (decoded->mnemonic == ZYDIS_MNEMONIC_CALL) {
		if (!relative)
			return false;
		put_return_address(mover, next);
		PUT(mover, OPCODE_INDIRECT, MODRM_JUMP_RIP);
		put_distance(mover, next + decoded->raw.disp.value);
		return true;
	}
	put(mover, elf_file_bytes(mover->file, address, decoded->length), decoded->length);
	if (relative)
		aim(mover, decoded->length - decoded->raw.disp.offset,
		    next + decoded->raw.disp.value);
	return true;
}

/* Whether the function branches to any of the bytes that the jump takes, other than the first. */
static bool loops_into_start(struct elf_file *file, uint64_t address, uint64_t size)
{
	const uint8_t *code = elf_file_bytes(file, address, size);
	struct decoder *decoder = decoder_new(false);
	struct instruction instruction;
	bool found = false;

	for (uint64_t at = 0; code && at < size && !found; at += instruction.length) {
		decoder_read(decoder, code + at, size - at, address + at, &instruction);
		found = instruction.traits & TRAIT_DIRECT &&
			instruction.target - address - 1 < DETOUR_JUMP_BYTES - 1;
	}
	decoder_free(decoder);
	return found;
}

static bool is_padding(const ZydisDecodedInstruction *decoded)
{
	return decoded->mnemonic == ZYDIS_MNEMONIC_NOP || decoded->mnemonic == ZYDIS_MNEMONIC_INT3;
}

bool detour_plan(struct elf_file *file, uint64_t address, uint64_t size, struct detour *detour,
		 GError **error)
{
	struct mover mover = { .detour = detour, .file = file, .start = address };
	ZydisDecodedInstruction decoded;
	uint64_t moved = 0;

	*detour = (struct detour){ 0 };
	start_zydis(&mover.zydis, false);
	for (; moved < DETOUR_JUMP_BYTES; moved += decoded.length) {
		if (!decode(&mover, address + moved, &decoded))
			return fail(error, "it begins with bytes that are no instruction");
		if (moved >= size && !is_padding(&decoded))
			return fail(error, "it is shorter than a jump");
		if (moved < size && !move(&mover, &decoded, address + moved))
			return fail(error, "it begins with an instruction that cannot be moved");
	}
	if (loops_into_start(file, address, size))
		return fail(error, "it has a loop among its first %d bytes", DETOUR_JUMP_BYTES);
	PUT(&mover, OPCODE_JUMP);
	put_distance(&mover, address + moved);
	memcpy(detour->replaced, elf_file_bytes(file, address, DETOUR_JUMP_BYTES),
	       DETOUR_JUMP_BYTES);
	return true;
}

bool function_only_jumps(struct elf_file *file, uint64_t address, uint64_t *target)
{
	struct mover mover = { .file = file };
	ZydisDecodedInstruction decoded;

	start_zydis(&mover.zydis, false);
	do {
		if (!decode(&mover, address, &decoded))
			return false;
		address += decoded.length;
	} while (decoded.mnemonic == ZYDIS_MNEMONIC_ENDBR64);
	*target = address + decoded.raw.imm[0].value.s;
	return decoded.mnemonic == ZYDIS_MNEMONIC_JMP && decoded.raw.imm[0].is_relative;
}
