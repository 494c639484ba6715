#include "unwind/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/table.h"
#include "elf/frame_bounds.h"

struct known_address {
	uint64_t address;
	const struct cfi_rule *rule;
};

struct cfi {
	struct elf_file *file;
	Dwarf_CFI *eh_frame;
	bool is_32_bit, debug_frame_untried;
	Dwarf *dwarf;
	GHashTable *rules;
	TABLE(struct known_address) addresses;
};

/* The value of an expression in terms of registers: as the CFA is described in struct cfi_rule. */
struct term {
	int64_t offset, addend;
	uint8_t base, index, scale;
	bool has_base, loaded;
};

/* The instruction whose rule is being worked out. */
struct rule_site {
	uint64_t address;
	bool is_32_bit;
};

/* By DWARF's numbers for 32-bit code. */
static const uint8_t narrow_registers[] = { CFI_AX, CFI_CX,  CFI_DX,  CFI_BX, CFI_SP,
					    CFI_BP, CFI_R12, CFI_R13, CFI_IP };

/* The enum cfi_register of a table's number, or more than CFI_IP. */
static uint64_t register_of(struct rule_site at, uint64_t number)
{
	if (!at.is_32_bit)
		return number;
	return number < sizeof(narrow_registers) ? narrow_registers[number] : CFI_REGISTERS;
}

static bool is_constant(const struct term *term)
{
	return !term->has_base && !term->scale;
}

static bool add_terms(struct term *sum, struct term other)
{
	if (is_constant(&other)) {
		int64_t *part = sum->loaded ? &sum->addend : &sum->offset;

		return !__builtin_add_overflow(*part, other.offset, part);
	}
	if (sum->loaded || other.loaded || (sum->has_base && other.has_base) ||
	    (sum->scale && other.scale))
		return false;
	sum->has_base |= other.has_base;
	sum->base |= other.base;
	sum->index |= other.index;
	sum->scale |= other.scale;
	return !__builtin_add_overflow(sum->offset, other.offset, &sum->offset);
}

/* A register times a constant: hand-written arithmetic keeps its CFA above an array. */
static bool scale_term(struct term *term, const struct term *factor)
{
	if (!is_constant(factor) || factor->offset < 1 || factor->offset > UINT8_MAX ||
	    !term->has_base || term->scale || term->loaded)
		return false;
	*term = (struct term){ .offset = (int64_t)((uint64_t)term->offset * factor->offset),
			       .index = term->base,
			       .scale = factor->offset };
	return true;
}

static bool combine(uint8_t operation, struct term *left, const struct term *right)
{
	if (operation == DW_OP_plus)
		return add_terms(left, *right);
	if (operation == DW_OP_mul)
		return scale_term(left, right);
	if (operation == DW_OP_minus && is_constant(right))
		return add_terms(left,
				 (struct term){ .offset = (int64_t) - (uint64_t)right->offset });
	if (!is_constant(left) || !is_constant(right))
		return false;
	switch (operation) {
	case DW_OP_and:
		left->offset &= right->offset;
		return true;
	case DW_OP_ge:
		left->offset = left->offset >= right->offset;
		return true;
	case DW_OP_shl:
		left->offset = (int64_t)((uint64_t)left->offset << (right->offset & 63));
		return true;
	}
	return false;
}

/*
 * The operations that push a value. A PLT's rule looks at the low bits of the instruction
 * pointer, which loading does not change, so that register counts as a constant.
 */
static bool operand(const Dwarf_Op *op, struct rule_site at, struct term *term)
{
	uint64_t number = op->number, offset = 0;

	switch (op->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		*term = (struct term){ .offset = op->atom - DW_OP_lit0 };
		return true;
	case DW_OP_const1u ... DW_OP_consts:
		*term = (struct term){ .offset = (int64_t)op->number };
		return true;
	case DW_OP_call_frame_cfa:
		*term = (struct term){ .has_base = true, .base = CFI_CFA };
		return true;
	case DW_OP_breg0 ... DW_OP_breg31:
		number = op->atom - DW_OP_breg0;
		offset = op->number;
		break;
	case DW_OP_bregx:
		offset = op->number2;
		break;
	case DW_OP_regx:
		break;
	default:
		return false;
	}
	number = register_of(at, number);
	if (number == CFI_IP)
		*term = (struct term){ .offset = (int64_t)(at.address + offset) };
	else
		*term = (struct term){ .has_base = true,
				       .base = number,
				       .offset = (int64_t)offset };
	return number <= CFI_IP;
}

static bool evaluate(const Dwarf_Op *ops, size_t count, struct rule_site at, struct term *result)
{
	struct term stack[8];
	unsigned depth = 0;

	for (const Dwarf_Op *op = ops; op < ops + count; op++) {
		bool fine;

		if (depth < G_N_ELEMENTS(stack) && operand(op, at, &stack[depth])) {
			depth++;
			continue;
		}
		if (!depth)
			return false;

		struct term *top = &stack[depth - 1];

		if (op->atom == DW_OP_plus_uconst) {
			fine = add_terms(top, (struct term){ .offset = (int64_t)op->number });
		} else if (op->atom == DW_OP_deref) {
			fine = top->has_base && !top->loaded;
			top->loaded = true;
		} else {
			fine = --depth && combine(op->atom, top - 1, top);
		}
		if (!fine)
			return false;
	}
	if (!depth)
		return false;
	*result = stack[depth - 1];
	return result->has_base && result->offset == (int32_t)result->offset &&
	       result->addend == (int32_t)result->addend;
}

enum recovery { UNDEFINED, UNCHANGED, SAVED, TOO_HARD };

static enum recovery read_save(Dwarf_Frame *frame, unsigned number, struct rule_site at,
			       struct cfi_save *save)
{
	Dwarf_Op storage[3], *ops;
	struct term term;
	size_t count;

	if (dwarf_frame_register(frame, number, storage, &ops, &count))
		return TOO_HARD;
	if (!count)
		return ops ? UNDEFINED : UNCHANGED;

	bool is_value = ops[count - 1].atom == DW_OP_stack_value;

	if (!evaluate(ops, count - is_value, at, &term) || term.loaded || term.scale)
		return TOO_HARD;
	*save = (struct cfi_save){ .offset = term.offset,
				   .target = register_of(at, number),
				   .base = term.base,
				   .in_memory = !is_value && ops[0].atom != DW_OP_regx };
	return SAVED;
}

static enum cfi_kind read_rule(Dwarf_Frame *frame, struct rule_site at, struct cfi_rule *rule)
{
	struct cfi_save save;
	struct term cfa;
	Dwarf_Op *ops;
	size_t count;
	bool is_signal;
	unsigned ip = dwarf_frame_info(frame, NULL, NULL, &is_signal);

	if (register_of(at, ip) != CFI_IP)
		return CFI_UNUSABLE;
	if (is_signal)
		return CFI_SIGNAL;

	enum recovery return_address = read_save(frame, ip, at, &rule->saves[0]);

	if (return_address != SAVED)
		return return_address == UNDEFINED ? CFI_OUTERMOST : CFI_UNUSABLE;
	if (dwarf_frame_cfa(frame, &ops, &count) || !evaluate(ops, count, at, &cfa) ||
	    cfa.base == CFI_CFA || cfa.index == CFI_CFA)
		return CFI_UNUSABLE;
	if (read_save(frame, at.is_32_bit ? 4 : CFI_SP, at, &save) == SAVED &&
	    (save.base != CFI_CFA || save.offset || save.in_memory))
		return CFI_UNUSABLE;

	rule->base = cfa.base;
	rule->index = cfa.index;
	rule->scale = cfa.scale;
	rule->loaded = cfa.loaded;
	rule->offset = cfa.offset;
	rule->addend = cfa.addend;
	rule->save_count = 1;
	for (unsigned number = 0; number < ip; number++) {
		unsigned target = register_of(at, number);

		if (!(CFI_PRESERVED >> target & 1))
			continue;
		/* libdw calls %rbx undefined where a table does not mention it: it is unchanged. */
		enum recovery recovery = read_save(frame, number, at, &save);

		if (recovery == SAVED)
			rule->saves[rule->save_count++] = save;
		else if (recovery == TOO_HARD)
			rule->lost |= 1u << target;
	}
	return CFI_CALLED;
}

/* The caller frees it. .debug_frame comes with all the other DWARF, so it is the last resort. */
static Dwarf_Frame *find_frame(struct cfi *cfi, uint64_t address)
{
	Dwarf_Frame *frame;

	if (cfi->eh_frame && !dwarf_cfi_addrframe(cfi->eh_frame, address, &frame))
		return frame;
	if (cfi->debug_frame_untried)
		cfi->dwarf = dwarf_begin_elf(cfi->file->elf, DWARF_C_READ, NULL);
	cfi->debug_frame_untried = false;
	if (cfi->dwarf && !dwarf_cfi_addrframe(dwarf_getcfi(cfi->dwarf), address, &frame))
		return frame;
	return NULL;
}

static const struct cfi_rule *work_out_rule(struct cfi *cfi, uint64_t address)
{
	Dwarf_Frame *frame = find_frame(cfi, address);
	struct cfi_rule rule = { 0 };
	struct rule_site at = { .address = address, .is_32_bit = cfi->is_32_bit };
	enum cfi_kind kind = frame ? read_rule(frame, at, &rule) : CFI_NONE;

	free(frame);
	if (kind != CFI_CALLED)
		rule = (struct cfi_rule){ 0 };
	rule.kind = kind;

	struct cfi_rule *shared = g_hash_table_lookup(cfi->rules, &rule);

	if (!shared) {
		shared = g_memdup2(&rule, sizeof(rule));
		g_hash_table_add(cfi->rules, shared);
	}
	return shared;
}

const struct cfi_rule *cfi_rule_at(struct cfi *cfi, uint64_t address)
{
	struct known_address wanted = { .address = address };
	uint32_t row = table_intern_key(&cfi->addresses, &wanted, sizeof(address));
	struct known_address *known = &cfi->addresses.items[row];

	if (!known->rule)
		known->rule = work_out_rule(cfi, address);
	return known->rule;
}

bool cfi_in_prologue(struct cfi *cfi, uint64_t address)
{
	const struct cfi_rule *rule = cfi_rule_at(cfi, address);

	if (rule->kind != CFI_CALLED || rule->base != CFI_SP ||
	    rule->offset != (cfi->is_32_bit ? 8 : 16))
		return false;

	Dwarf_Frame *frame = find_frame(cfi, address);
	Dwarf_Addr end = address;

	if (frame)
		dwarf_frame_info(frame, NULL, &end, NULL);
	free(frame);
	return cfi_rule_at(cfi, end)->base == CFI_BP;
}

static guint hash_rule(gconstpointer rule)
{
	return table_hash(rule, sizeof(struct cfi_rule));
}

static gboolean same_rule(gconstpointer a, gconstpointer b)
{
	return !memcmp(a, b, sizeof(struct cfi_rule));
}

struct cfi *cfi_open(struct elf_file *file)
{
	struct cfi *cfi = g_new0(struct cfi, 1);
	GElf_Ehdr header;
	GElf_Shdr section;

	cfi->file = file;
	cfi->rules = g_hash_table_new_full(hash_rule, same_rule, g_free, NULL);
	if (gelf_getehdr(file->elf, &header) &&
	    (header.e_machine == EM_X86_64 || header.e_machine == EM_386)) {
		cfi->is_32_bit = header.e_machine == EM_386;
		cfi->eh_frame = dwarf_getcfi_elf(file->elf);
		cfi->debug_frame_untried = elf_file_section(file, ".debug_frame", &section) ||
					   elf_file_section(file, ".zdebug_frame", &section);
	}
	return cfi;
}

void cfi_close(struct cfi *cfi)
{
	if (!cfi)
		return;
	dwarf_cfi_end(cfi->eh_frame);
	dwarf_end(cfi->dwarf);
	g_hash_table_unref(cfi->rules);
	table_free(&cfi->addresses);
	g_free(cfi);
}

#define SECTION_NAMES "\0.shstrtab\0.eh_frame"

enum { MOST_REGISTERS = 256, MOST_REMEMBERED = 64 };

/* libdw reads tables only from ELF files, so this goes in front. */
struct wrapping {
	Elf64_Ehdr header;
	Elf64_Shdr sections[3];
	char names[24];
};

static struct wrapping wrapping_for(size_t size, uint64_t address)
{
	return (struct wrapping){
		.header = elf_header_for_sections(ET_DYN, offsetof(struct wrapping, sections), 3),
		.sections = { [1] = { .sh_name = 1,
				      .sh_type = SHT_STRTAB,
				      .sh_offset = offsetof(struct wrapping, names),
				      .sh_size = sizeof(SECTION_NAMES) },
			      [2] = { .sh_name = 1 + sizeof(".shstrtab"),
				      .sh_type = SHT_PROGBITS,
				      .sh_flags = SHF_ALLOC,
				      .sh_addr = address,
				      .sh_offset = sizeof(struct wrapping),
				      .sh_size = size } },
		.names = SECTION_NAMES,
	};
}

/* A register, any other varying number, a block, or a number of so many bytes. */
static const char *operands_of(uint8_t operation)
{
	static const char *const extended[DW_CFA_high_user + 1] = {
		[DW_CFA_nop] = "",
		[DW_CFA_advance_loc1] = "1",
		[DW_CFA_advance_loc2] = "2",
		[DW_CFA_advance_loc4] = "4",
		[DW_CFA_offset_extended] = "rn",
		[DW_CFA_restore_extended... DW_CFA_same_value] = "r",
		[DW_CFA_register] = "rr",
		[DW_CFA_remember_state... DW_CFA_restore_state] = "",
		[DW_CFA_def_cfa] = "rn",
		[DW_CFA_def_cfa_register] = "r",
		[DW_CFA_def_cfa_offset] = "n",
		[DW_CFA_def_cfa_expression] = "b",
		[DW_CFA_expression] = "rb",
		[DW_CFA_offset_extended_sf... DW_CFA_def_cfa_sf] = "rn",
		[DW_CFA_def_cfa_offset_sf] = "n",
		[DW_CFA_val_offset... DW_CFA_val_offset_sf] = "rn",
		[DW_CFA_val_expression] = "rb",
		[DW_CFA_GNU_args_size] = "n",
	};

	if (operation <= DW_CFA_high_user)
		return extended[operation];
	return (operation & ~DW_CFA_high_user) == DW_CFA_offset ? "n" : "";
}

/* libdw allocates by the highest register that a program names, for each state it remembers. */
static void check_program(void *context, const struct frame_entry *entry)
{
	struct cursor program = entry->program;
	unsigned remembered = 0;
	bool *modest = context;

	while (*modest && cursor_left(&program)) {
		uint8_t operation = cursor_u8(&program);
		const char *operands = operands_of(operation);

		remembered += operation == DW_CFA_remember_state;
		remembered -= remembered && operation == DW_CFA_restore_state;
		*modest = operands && remembered <= MOST_REMEMBERED;
		for (; *modest && *operands; operands++) {
			uint64_t number = g_ascii_isdigit(*operands)
						  ? !cursor_take(&program, *operands - '0')
						  : cursor_varint(&program);

			if (*operands == 'b')
				cursor_take(&program, number);
			*modest = !program.overrun && (*operands != 'r' || number < MOST_REGISTERS);
		}
	}
}

struct cfi_rule cfi_rule_from_table(const void *table, size_t size, uint64_t table_address,
				    uint64_t address)
{
	g_autofree struct wrapping *image = g_malloc(sizeof(*image) + size);
	bool modest = true;

	*image = wrapping_for(size, table_address);
	memcpy(image + 1, table, size);
	if (!frame_entries_visit(image->header.e_ident,
				 &(Elf_Data){ image + 1, ELF_T_BYTE, EV_CURRENT, size },
				 table_address, check_program, &modest) ||
	    !modest)
		return (struct cfi_rule){ .kind = CFI_NONE };

	g_autoptr(elf_file_t) file =
		elf_file_from_memory(image, sizeof(*image) + size, "[jit]", NULL);
	struct cfi *cfi = file ? cfi_open(file) : NULL;
	struct cfi_rule rule =
		cfi ? *cfi_rule_at(cfi, address) : (struct cfi_rule){ .kind = CFI_NONE };

	cfi_close(cfi);
	return rule;
}
