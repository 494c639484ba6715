#include "unwind/frame_scan.h"

#include <sys/syscall.h>

#include "base/table.h"
#include "x86/instruction.h"
#include "x86/instruction_zydis.h"

enum { GENERAL_REGISTERS = 16, NO_REGISTER = -1 };

enum step_kind {
	STEP_OTHER, /* it leaves unknown values in the `written` registers */
	STEP_PUSH,
	STEP_POP,
	STEP_LEAVE,
	STEP_MOVE,
	STEP_LOAD_ADDRESS,
	STEP_ADD, /* `amount` to the first operand */
	STEP_CALL,
	STEP_RETURN, /* and pops `amount` more */
	STEP_JUMP, /* by `amount` */
	STEP_BRANCH, /* likewise, or not */
	STEP_DEAD_END, /* a trap, an indirect jump, or bytes that are no instruction */
};

struct step_operand {
	int32_t displacement;
	int8_t number; /* in DWARF, of the register or the base; NO_REGISTER with an index */
	bool is_memory, is_64_bit;
};

struct step {
	int32_t amount;
	struct step_operand first, second;
	uint16_t written;
	uint8_t kind; /* enum step_kind */
	uint8_t length;
	bool is_system_call;
};

enum { REMEMBERED_STEPS = 1 << 14 };

/* Found by its bytes, since a JIT reuses its addresses. */
struct remembered {
	uint64_t bytes[2];
	struct step step;
};

/*
 * Each thread remembers the steps that it has decoded, since neighbouring scans overlap. Without
 * that, a call tree from gofmt's perf.data takes 50% longer.
 */
struct memory {
	struct decoder *decoder;
	struct remembered steps[REMEMBERED_STEPS];
};

/* The DWARF number of the general register that `name` is a part of. */
static int8_t number_of(ZydisRegister name)
{
	static const uint8_t first_eight[] = { CFI_AX, CFI_CX, CFI_DX, CFI_BX,
					       CFI_SP, CFI_BP, CFI_SI, CFI_DI };
	int n = (int)ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name) -
		ZYDIS_REGISTER_RAX;

	return (int8_t)(n < 0 || n >= GENERAL_REGISTERS ? NO_REGISTER : n < 8 ? first_eight[n] : n);
}

static struct step_operand operand_of(const ZydisDecodedOperand *operand)
{
	struct step_operand plain = { .number = NO_REGISTER,
				      .is_memory = operand->type == ZYDIS_OPERAND_TYPE_MEMORY,
				      .is_64_bit = operand->size == 64 };

	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		plain.number = number_of(operand->reg.value);
	if (plain.is_memory && operand->mem.index == ZYDIS_REGISTER_NONE) {
		plain.number = number_of(operand->mem.base);
		plain.displacement = (int32_t)operand->mem.disp.value;
	}
	return plain;
}

static bool is_dead_end(const ZydisDecodedInstruction *decoded)
{
	return decoded->mnemonic == ZYDIS_MNEMONIC_INT3 ||
	       decoded->mnemonic == ZYDIS_MNEMONIC_UD2 || decoded->mnemonic == ZYDIS_MNEMONIC_HLT ||
	       /* Memory that was never written. */
	       (decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && !decoded->opcode &&
		decoded->length == 2 && !decoded->raw.modrm.mod && !decoded->raw.modrm.reg &&
		!decoded->raw.modrm.rm);
}

/* Of anything but a direct branch. */
static enum step_kind kind_of(const ZydisDecodedInstruction *decoded,
			      const ZydisDecodedOperand *operands)
{
	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_RET:
		return STEP_RETURN;
	case ZYDIS_CATEGORY_CALL:
		return STEP_CALL;
	case ZYDIS_CATEGORY_COND_BR:
	case ZYDIS_CATEGORY_UNCOND_BR:
		return STEP_DEAD_END;
	default:
		break;
	}
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
		return STEP_PUSH;
	case ZYDIS_MNEMONIC_POP:
		return STEP_POP;
	case ZYDIS_MNEMONIC_LEAVE:
		return STEP_LEAVE;
	case ZYDIS_MNEMONIC_MOV:
		return STEP_MOVE;
	case ZYDIS_MNEMONIC_LEA:
		return STEP_LOAD_ADDRESS;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		return operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? STEP_ADD : STEP_OTHER;
	default:
		return is_dead_end(decoded) ? STEP_DEAD_END : STEP_OTHER;
	}
}

static struct step decode(const uint8_t *bytes, size_t size)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisDecoder zydis;

	start_zydis(&zydis, false);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&zydis, bytes, size, &decoded, operands)))
		return (struct step){ .kind = STEP_DEAD_END };

	uint64_t amount = decoded.raw.imm[0].value.u;
	struct step step = {
		.amount = (int32_t)(decoded.mnemonic == ZYDIS_MNEMONIC_SUB ? -amount : amount),
		.kind = kind_of(&decoded, operands),
		.length = decoded.length,
		.is_system_call = decoded.meta.category == ZYDIS_CATEGORY_SYSCALL,
	};

	for (unsigned i = 0; i < decoded.operand_count; i++) {
		struct step_operand operand = operand_of(&operands[i]);

		if (i < 2)
			*(i ? &step.second : &step.first) = operand;
		if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE && !operand.is_memory &&
		    operand.number != NO_REGISTER)
			step.written |= 1u << operand.number;
	}
	return step;
}

static void forget(void *memory)
{
	decoder_free(((struct memory *)memory)->decoder);
	g_free(memory);
}

static struct memory *own_memory(void)
{
	static GPrivate own = G_PRIVATE_INIT(forget);
	struct memory *memory = g_private_get(&own);

	if (!memory) {
		g_private_set(&own, memory = g_new0(struct memory, 1));
		memory->decoder = decoder_new(false);
	}
	return memory;
}

static uint64_t first_bytes(uint64_t word, int count)
{
	return count >= 8 ? word : count <= 0 ? 0 : word & ((UINT64_C(1) << 8 * count) - 1);
}

/* What the instruction at an address does. */
static struct step step_at(const struct code_source *code, uint64_t address)
{
	static const uint8_t direct_kinds[] = {
		[FLOW_CONDITIONAL] = STEP_BRANCH, [FLOW_JUMP] = STEP_JUMP, [FLOW_CALL] = STEP_CALL
	};
	struct memory *memory = own_memory();
	uint64_t words[2] = { 0 };
	uint8_t *bytes = (uint8_t *)words;
	size_t size = code->read(code->context, address, bytes, ZYDIS_MAX_INSTRUCTION_LENGTH);
	struct instruction brief;

	if (!size)
		return (struct step){ .kind = STEP_DEAD_END };
	decoder_read(memory->decoder, bytes, size, 0, &brief);
	if (brief.traits & TRAIT_INVALID)
		return (struct step){ .kind = STEP_DEAD_END };
	/* Hardly two of these are alike. */
	if (brief.traits & TRAIT_DIRECT)
		return (struct step){ .amount = (int32_t)(brief.target - brief.length),
				      .kind = direct_kinds[brief.flow],
				      .length = brief.length };

	uint64_t key[2] = { first_bytes(words[0], brief.length),
			    first_bytes(words[1], brief.length - 8) };
	struct remembered *known = &memory->steps[table_hash(key, sizeof(key)) % REMEMBERED_STEPS];

	if (!known->step.length || memcmp(known->bytes, key, sizeof(key)))
		*known = (struct remembered){ .bytes = { key[0], key[1] },
					      .step = decode(bytes, size) };
	return known->step;
}

enum {
	MOST_INSTRUCTIONS = 1500,
	VISITED_SLOTS = 4096,
	MOST_STORES = 12,
	MOST_STRAIGHT_INSTRUCTIONS = 32
};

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
	/* Bit n: a call was passed with the stack pointer moved by n, modulo 16. */
	uint16_t call_alignments;
};

struct scan {
	const struct code_source *code;
	ARRAY(struct path) pending;
	uint64_t visited[MOST_INSTRUCTIONS];
	uint16_t visited_slots[VISITED_SLOTS]; /* by address: 1 + a position in `visited` */
	unsigned visited_count;
	bool is_straight; /* it ends at the first call or branch */
	bool makes_system_call, names_exit;
	struct scanned_frame result;
};

static struct value plus(struct value value, int64_t more)
{
	if (value.kind != SUM)
		return (struct value){ .kind = UNKNOWN };
	return (struct value){ .kind = SUM, .base = value.base, .offset = value.offset + more };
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
		return (struct value){ .kind = UNKNOWN };
	return (struct value){ .kind = WORD_AT, .base = address.base, .offset = address.offset };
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
	path->stores[i] = (struct store){ .address = address, .value = value };
	path->store_count = MAX(path->store_count, i + 1);
}

static struct value address_of(const struct path *path, struct step_operand operand)
{
	if (operand.number == NO_REGISTER)
		return (struct value){ .kind = UNKNOWN };
	return plus(path->registers[operand.number], operand.displacement);
}

static struct value get(const struct path *path, struct step_operand operand)
{
	if (!operand.is_64_bit || operand.number == NO_REGISTER)
		return (struct value){ .kind = UNKNOWN };
	return operand.is_memory ? load(path, address_of(path, operand))
				 : path->registers[operand.number];
}

static void set(struct path *path, struct step_operand operand, struct value value)
{
	if (!operand.is_64_bit)
		value.kind = UNKNOWN;
	if (operand.is_memory) {
		if (value.kind != UNKNOWN)
			store(path, address_of(path, operand), value);
		return;
	}
	/* The address keeps one unknown stack pointer apart from the next. */
	if (operand.number == CFI_SP && value.kind != SUM)
		value = (struct value){ .kind = SUM,
					.base = MOVED_SP,
					.offset = (int64_t)(path->address & UINT32_MAX) << 24 };
	if (operand.number != NO_REGISTER)
		path->registers[operand.number] = value;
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
static void execute(struct path *path, const struct step *step)
{
	switch (step->kind) {
	case STEP_PUSH:
		push(path, get(path, step->first));
		break;
	case STEP_POP:
		set(path, step->first, pop(path));
		break;
	case STEP_LEAVE:
		path->registers[CFI_SP] = path->registers[CFI_BP];
		path->registers[CFI_BP] = pop(path);
		break;
	case STEP_MOVE:
		set(path, step->first, get(path, step->second));
		break;
	case STEP_LOAD_ADDRESS:
		set(path, step->first, address_of(path, step->second));
		break;
	case STEP_ADD:
		set(path, step->first, plus(get(path, step->first), step->amount));
		break;
	default:
		for (unsigned left = step->written; left; left &= left - 1)
			set(path, (struct step_operand){ .number = (int8_t)__builtin_ctz(left) },
			    (struct value){ .kind = UNKNOWN });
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
	/* Past a call that never returns lies the next function, seen as a misaligned call. */
	if (returns_to.base == CFI_SP && path->call_alignments & ~(1u << (cfa & 15)))
		return false;

	*rule = (struct cfi_rule){ .kind = CFI_CALLED,
				   .save_count = 1,
				   .base = returns_to.base,
				   .offset = cfa,
				   .saves = { { -8, CFI_IP, CFI_CFA, 1 } } };
	for (unsigned n = 0; n < GENERAL_REGISTERS; n++) {
		struct value value = path->registers[n];

		if (!(CFI_PRESERVED >> n & 1) ||
		    same_sum(value, (struct value){ .kind = SUM, .base = n, .offset = 0 }))
			continue;
		if (value.kind == WORD_AT && value.offset == (int32_t)value.offset)
			rule->saves[rule->save_count++] = (struct cfi_save){ .offset = value.offset,
									     .target = n,
									     .base = value.base,
									     .in_memory = 1 };
		else
			rule->lost |= 1u << n;
	}
	scan->result.pops_arguments = pops;
	return true;
}

static bool conclude_at_return(struct scan *scan, struct path *path, const struct step *step)
{
	struct value top = path->registers[CFI_SP], returns_to = pop(path);
	bool pops = top.base != returns_to.base || top.offset != returns_to.offset || step->amount;

	return conclude(scan, path, returns_to, pops);
}

static bool first_visit(struct scan *scan, uint64_t address)
{
	for (uint64_t at = address; scan->visited_count < MOST_INSTRUCTIONS; at += 1021) {
		uint16_t *slot = &scan->visited_slots[at % VISITED_SLOTS];

		if (*slot && scan->visited[*slot - 1] == address)
			break;
		if (!*slot) {
			scan->visited[scan->visited_count] = address;
			*slot = ++scan->visited_count;
			return true;
		}
	}
	return false;
}

/* What an instruction that has been executed shows, even if no `ret` is found. */
static void observe(struct scan *scan, const struct path *path, const struct step *step)
{
	struct value sp = path->registers[CFI_SP], bp = path->registers[CFI_BP];

	scan->result.unlinks_frame |= bp.kind == WORD_AT && bp.base == CFI_BP && !bp.offset;
	if (step->kind != STEP_MOVE)
		return;
	scan->names_exit |= step->amount == SYS_exit;
	scan->result.loads_stack_pointer |=
		scan->pending.count == 1 && sp.base != CFI_SP && sp.base != CFI_BP;
}

/* Follows a path until it ends, leaving its branches for later. True if it gave the rule. */
static bool follow(struct scan *scan, struct path path)
{
	while ((!scan->is_straight || scan->pending.count == 1) &&
	       first_visit(scan, path.address)) {
		struct step step = step_at(scan->code, path.address);

		path.address += step.length;
		scan->makes_system_call |= step.is_system_call;
		switch (step.kind) {
		case STEP_DEAD_END:
			return false;
		case STEP_RETURN:
			return conclude_at_return(scan, &path, &step);
		case STEP_CALL:
			/* Ways that pass no call are surer, so they go first. */
			pass_call(&path);
			array_push(&scan->pending, path);
			return false;
		case STEP_JUMP:
			path.address += step.amount;
			break;
		case STEP_BRANCH:
			if (llabs(step.amount) < FAR_BRANCH) {
				array_push(&scan->pending, path);
				array_last(&scan->pending)->address += step.amount;
			}
			break;
		default:
			execute(&path, &step);
			observe(scan, &path, &step);
		}
	}
	return false;
}

static void explore(struct scan *scan, uint64_t address, bool is_return)
{
	struct path start = { .address = address };

	for (unsigned n = 0; n < GENERAL_REGISTERS; n++)
		start.registers[n] = (struct value){ .kind = SUM, .base = n, .offset = 0 };
	if (is_return)
		pass_call(&start);
	array_push(&scan->pending, start);
	for (uint32_t i = 0; i < scan->pending.count; i++)
		if (follow(scan, scan->pending.items[i]))
			break;
	array_free(&scan->pending);
}

struct scanned_frame frame_scan(const struct code_source *code, uint64_t address, bool is_return)
{
	struct scan scan = { .code = code };

	explore(&scan, address, is_return);
	return scan.result;
}

struct scanned_frame frame_scan_straight(const struct code_source *code, uint64_t address)
{
	struct scan scan = { .code = code, .is_straight = true };

	explore(&scan, address, false);
	return scan.result;
}

bool frame_scan_ends_thread(const struct code_source *code, uint64_t address)
{
	struct scan scan = { .code = code };

	explore(&scan, address, true);
	return scan.makes_system_call && scan.names_exit && scan.result.rule.kind == CFI_NONE;
}

bool code_runs_into(const struct code_source *code, uint64_t start, uint64_t address)
{
	for (unsigned i = 0; i < MOST_STRAIGHT_INSTRUCTIONS; i++) {
		struct step step = step_at(code, start);

		if (address - start < step.length)
			return true;
		/* A call that never returns may be followed by another function. */
		if (step.kind == STEP_CALL || step.kind == STEP_RETURN || step.kind == STEP_JUMP ||
		    step.kind == STEP_DEAD_END)
			break;
		start += step.length;
	}
	return false;
}

bool code_writes_frame_pointer(const struct code_source *code, uint64_t address)
{
	return step_at(code, address).written >> CFI_BP & 1;
}

unsigned code_call_length(const struct code_source *code, uint64_t address)
{
	struct step step = step_at(code, address);

	return step.kind == STEP_CALL ? step.length : 0;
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
