#include "unwind/cfi_table.h"

#include <dwarf.h>

#include "elf/frame_entries.h"
#include "unwind/cfi.h"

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
		elf_header_for_sections(ET_DYN, offsetof(struct wrapping, sections), 3),
		{ [1] = { .sh_name = 1,
			  .sh_type = SHT_STRTAB,
			  .sh_offset = offsetof(struct wrapping, names),
			  .sh_size = sizeof(SECTION_NAMES) },
		  [2] = { .sh_name = 1 + sizeof(".shstrtab"),
			  .sh_type = SHT_PROGBITS,
			  .sh_flags = SHF_ALLOC,
			  .sh_addr = address,
			  .sh_offset = sizeof(struct wrapping),
			  .sh_size = size } },
		SECTION_NAMES,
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
		return (struct cfi_rule){ CFI_NONE };

	g_autoptr(elf_file_t) file =
		elf_file_from_memory(image, sizeof(*image) + size, "[jit]", NULL);
	struct cfi *cfi = file ? cfi_open(file) : NULL;
	struct cfi_rule rule = cfi ? *cfi_rule_at(cfi, address) : (struct cfi_rule){ CFI_NONE };

	cfi_close(cfi);
	return rule;
}
