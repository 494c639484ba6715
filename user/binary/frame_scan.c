#include "binary/frame_scan.h"

#include <Zydis/Zydis.h>

#include "base/table.h"

enum { MOST_INSTRUCTIONS = 1500, MOST_STORES = 12, GENERAL_REGISTERS = 16 };

/* Further off lie cold parts, where one function's last call runs into the next one's code. */
enum { FAR_BRANCH = 16 << 10 };

/* A base that stands for a stack pointer that was aligned, or moved by a variable amount. */
enum { MOVED_SP = CFI_CFA + 1 };

/* What a register holds, in terms of the registers at the start of the scan. */
struct value {
	enum { UNKNOWN, SUM, WORD_AT } kind;
	uint8_t base;
	int64_t offset;
};

/* One way through the code. */
struct path {
	uint64_t address;
	struct value registers[GENERAL_REGISTERS];
	struct store {
		struct value address, value;
	} stores[MOST_STORES];
	unsigned store_count;
	uint16_t call_alignments; /* bit n: a call was passed with the stack pointer moved n mod 16
				   */
};

struct decoded {
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct scan {
	const struct code_source *code;
	ARRAY(struct path) pending;
	TABLE(uint64_t) visited;
	bool makes_system_call;
	struct scanned_frame result;
};

static bool decode(const struct code_source *code, uint64_t address, struct decoded *decoded)
{
	uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
	size_t size = code->read(code->context, address, bytes, sizeof(bytes));
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return size && ZYAN_SUCCESS(ZydisDecoderDecodeFull(
			       &decoder, bytes, size, &decoded->instruction, decoded->operands));
}

/* The DWARF number of the general register that `name` is a part of, or -1. */
static int number_of(ZydisRegister name)
{
	static const uint8_t first_eight[] = { CFI_AX, CFI_CX, CFI_DX, CFI_BX,
					       CFI_SP, CFI_BP, CFI_SI, CFI_DI };
	int n = (int)ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name) -
		ZYDIS_REGISTER_RAX;

	return n < 0 || n >= GENERAL_REGISTERS ? -1 : n < 8 ? first_eight[n] : n;
}

static struct value plus(struct value value, int64_t more)
{
	if (value.kind != SUM)
		return (struct value){ UNKNOWN };
	return (struct value){ SUM, value.base, value.offset + more };
}

static bool same_sum(struct value a, struct value b)
{
	return a.kind == SUM && b.kind == SUM && a.base == b.base && a.offset == b.offset;
}

static struct value load(const struct path *path, struct value address)
{
	for (unsigned i = 0; i < path->store_count; i++)
		if (same_sum(path->stores[i].address, address))
			return path->stores[i].value;
	if (address.kind != SUM || address.base == MOVED_SP ||
	    (address.base == CFI_SP && address.offset < 0))
		return (struct value){ UNKNOWN };
	return (struct value){ WORD_AT, address.base, address.offset };
}

/* When the list is full its last entry is reused: the earliest stores are the saved registers. */
static void store(struct path *path, struct value address, struct value value)
{
	unsigned i = 0;

	if (address.kind != SUM || (address.base != CFI_SP && address.base != MOVED_SP))
		return;
	while (i < path->store_count && !same_sum(path->stores[i].address, address))
		i++;
	i = MIN(i, MOST_STORES - 1);
	path->stores[i] = (struct store){ address, value };
	path->store_count = MAX(path->store_count, i + 1);
}

static struct value address_of(const struct path *path, const ZydisDecodedOperand *operand)
{
	int base = number_of(operand->mem.base);

	if (base < 0 || operand->mem.index != ZYDIS_REGISTER_NONE)
		return (struct value){ UNKNOWN };
	return plus(path->registers[base], operand->mem.disp.value);
}

static struct value get(const struct path *path, const ZydisDecodedOperand *operand)
{
	if (operand->size == 64 && operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
		return load(path, address_of(path, operand));
	if (operand->size == 64 && operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
	    number_of(operand->reg.value) >= 0)
		return path->registers[number_of(operand->reg.value)];
	return (struct value){ UNKNOWN };
}

static void set(struct path *path, const ZydisDecodedOperand *operand, struct value value)
{
	if (operand->size != 64)
		value.kind = UNKNOWN;
	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
		if (value.kind != UNKNOWN)
			store(path, address_of(path, operand), value);
		return;
	}

	int n = operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand->reg.value) : -1;

	/* The address keeps one unknown stack pointer apart from the next. */
	if (n == CFI_SP && value.kind != SUM)
		value = (struct value){ SUM, MOVED_SP,
					(int64_t)(path->address & UINT32_MAX) << 24 };
	if (n >= 0)
		path->registers[n] = value;
}

static struct value pop(struct path *path)
{
	struct value top = path->registers[CFI_SP];

	path->registers[CFI_SP] = plus(top, 8);
	return load(path, top);
}

static void push(struct path *path, struct value value)
{
	path->registers[CFI_SP] = plus(path->registers[CFI_SP], -8);
	store(path, path->registers[CFI_SP], value);
}

/* The effect of an instruction that goes on to the next. */
static void execute(struct path *path, const struct decoded *decoded)
{
	const ZydisDecodedOperand *first = &decoded->operands[0], *second = first + 1;
	ZydisMnemonic mnemonic = decoded->instruction.mnemonic;

	if (mnemonic == ZYDIS_MNEMONIC_PUSH) {
		push(path, get(path, first));
	} else if (mnemonic == ZYDIS_MNEMONIC_POP) {
		set(path, first, pop(path));
	} else if (mnemonic == ZYDIS_MNEMONIC_LEAVE) {
		path->registers[CFI_SP] = path->registers[CFI_BP];
		path->registers[CFI_BP] = pop(path);
	} else if (mnemonic == ZYDIS_MNEMONIC_MOV) {
		set(path, first, get(path, second));
	} else if (mnemonic == ZYDIS_MNEMONIC_LEA) {
		set(path, first, address_of(path, second));
	} else if ((mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB) &&
		   second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		int64_t amount = second->imm.value.s;

		set(path, first,
		    plus(get(path, first), mnemonic == ZYDIS_MNEMONIC_ADD ? amount : -amount));
	} else {
		for (unsigned i = 0; i < decoded->instruction.operand_count; i++)
			if (first[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
				set(path, &first[i], (struct value){ UNKNOWN });
	}
}

static void pass_call(struct path *path)
{
	for (unsigned n = 0; n < GENERAL_REGISTERS; n++)
		if (!((CFI_PRESERVED | 1u << CFI_SP) >> n & 1))
			path->registers[n].kind = UNKNOWN;
	if (path->registers[CFI_SP].kind == SUM && path->registers[CFI_SP].base == CFI_SP)
		path->call_alignments |= 1u << (path->registers[CFI_SP].offset & 15);
}

/* Makes the rule, if the return address that the path arrives at is believable. */
static bool conclude(struct scan *scan, const struct path *path, struct value returns_to, bool pops)
{
	int64_t cfa = returns_to.offset + 8;
	struct cfi_rule *rule = &scan->result.rule;

	if (returns_to.kind != WORD_AT || cfa < 8 || cfa > INT32_MAX ||
	    (returns_to.base != CFI_SP && returns_to.base != CFI_BP))
		return false;
	/* Past a call that never returns lies the next function, which shows as a misaligned call.
	 */
	if (returns_to.base == CFI_SP && path->call_alignments & ~(1u << (cfa & 15)))
		return false;

	*rule = (struct cfi_rule){ .kind = CFI_CALLED,
				   .save_count = 1,
				   .base = returns_to.base,
				   .offset = cfa,
				   .saves = { { -8, CFI_IP, CFI_CFA, 1 } } };
	for (unsigned n = 0; n < GENERAL_REGISTERS; n++) {
		struct value value = path->registers[n];

		if (!(CFI_PRESERVED >> n & 1) || same_sum(value, (struct value){ SUM, n, 0 }))
			continue;
		if (value.kind == WORD_AT && value.offset == (int32_t)value.offset)
			rule->saves[rule->save_count++] =
				(struct cfi_save){ value.offset, n, value.base, 1 };
		else
			rule->lost |= 1u << n;
	}
	scan->result.pops_arguments = pops;
	return true;
}

static bool conclude_at_return(struct scan *scan, struct path *path, const struct decoded *decoded)
{
	struct value top = path->registers[CFI_SP], returns_to = pop(path);
	bool pops = top.base != returns_to.base || top.offset != returns_to.offset ||
		    decoded->instruction.raw.imm[0].value.u;

	return conclude(scan, path, returns_to, pops);
}

static bool is_dead_end(const ZydisDecodedInstruction *instruction)
{
	return instruction->mnemonic == ZYDIS_MNEMONIC_INT3 ||
	       instruction->mnemonic == ZYDIS_MNEMONIC_UD2 ||
	       instruction->mnemonic == ZYDIS_MNEMONIC_HLT ||
	       /* Memory that was never written. */
	       (instruction->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && !instruction->opcode &&
		instruction->length == 2 && !instruction->raw.modrm.mod &&
		!instruction->raw.modrm.reg && !instruction->raw.modrm.rm);
}

static bool first_visit(struct scan *scan, uint64_t address)
{
	uint32_t before = scan->visited.count;

	return before < MOST_INSTRUCTIONS &&
	       table_intern_key(&scan->visited, &address, sizeof(address)) == before;
}

/* Follows a path until it ends, leaving its branches for later. True if it gave the rule. */
static bool follow(struct scan *scan, struct path path)
{
	struct decoded decoded;

	while (first_visit(scan, path.address) && decode(scan->code, path.address, &decoded) &&
	       !is_dead_end(&decoded.instruction)) {
		const ZydisDecodedOperand *target = &decoded.operands[0];
		ZydisInstructionCategory category = decoded.instruction.meta.category;

		path.address += decoded.instruction.length;
		scan->makes_system_call |= category == ZYDIS_CATEGORY_SYSCALL;
		if (category == ZYDIS_CATEGORY_RET)
			return conclude_at_return(scan, &path, &decoded);
		if (category == ZYDIS_CATEGORY_CALL) {
			/* Ways that pass no call are surer, so they go first. */
			pass_call(&path);
			array_push(&scan->pending, path);
			return false;
		}
		if (category != ZYDIS_CATEGORY_COND_BR && category != ZYDIS_CATEGORY_UNCOND_BR) {
			execute(&path, &decoded);
			continue;
		}
		if (!decoded.instruction.operand_count ||
		    target->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
			return false;
		if (category == ZYDIS_CATEGORY_UNCOND_BR) {
			path.address += target->imm.value.s;
		} else if (llabs(target->imm.value.s) < FAR_BRANCH) {
			array_push(&scan->pending, path);
			array_last(&scan->pending)->address += target->imm.value.s;
		}
	}
	return false;
}

static void explore(struct scan *scan, uint64_t address, bool is_return)
{
	struct path start = { .address = address };

	for (unsigned n = 0; n < GENERAL_REGISTERS; n++)
		start.registers[n] = (struct value){ SUM, n, 0 };
	if (is_return)
		pass_call(&start);
	array_push(&scan->pending, start);
	for (uint32_t i = 0; i < scan->pending.count; i++)
		if (follow(scan, scan->pending.items[i]))
			break;
	array_free(&scan->pending);
	table_free(&scan->visited);
}

struct scanned_frame frame_scan(const struct code_source *code, uint64_t address, bool is_return)
{
	struct scan scan = { .code = code };

	explore(&scan, address, is_return);
	return scan.result;
}

bool frame_scan_ends_thread(const struct code_source *code, uint64_t address)
{
	struct scan scan = { .code = code };

	explore(&scan, address, true);
	return scan.makes_system_call && scan.result.rule.kind == CFI_NONE;
}

unsigned code_call_length(const struct code_source *code, uint64_t address)
{
	struct decoded decoded;

	if (!decode(code, address, &decoded) ||
	    decoded.instruction.meta.category != ZYDIS_CATEGORY_CALL)
		return 0;
	return decoded.instruction.length;
}

bool code_follows_call(const struct code_source *code, uint64_t address)
{
	/* Without prefixes, the usual ones first. */
	static const uint8_t lengths[] = { 5, 2, 3, 6, 4, 7 };

	for (unsigned i = 0; i < G_N_ELEMENTS(lengths); i++) {
		uint64_t start = address - lengths[i];
		uint8_t opcode;

		if (!code->read(code->context, start, &opcode, 1))
			continue;
		if (opcode == 0xe8 ? lengths[i] == 5
				   : opcode == 0xff && code_call_length(code, start) == lengths[i])
			return true;
	}
	return false;
}
