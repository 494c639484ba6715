#include "binary/cfi_table.h"

#include "binary/cfi.h"

#define SECTION_NAMES "\0.shstrtab\0.eh_frame"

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

struct cfi_rule cfi_rule_from_table(const void *table, size_t size, uint64_t table_address,
				    uint64_t address)
{
	g_autofree struct wrapping *image = g_malloc(sizeof(*image) + size);

	*image = wrapping_for(size, table_address);
	memcpy(image + 1, table, size);

	g_autoptr(elf_file_t) file =
		elf_file_from_memory(image, sizeof(*image) + size, "[jit]", NULL);
	struct cfi *cfi = file ? cfi_open(file) : NULL;
	struct cfi_rule rule = cfi ? *cfi_rule_at(cfi, address) : (struct cfi_rule){ CFI_NONE };

	cfi_close(cfi);
	return rule;
}
