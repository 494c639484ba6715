#include "elf/relocatable.h"

#include <string.h>

/* Data and start-up code lie elsewhere in the kernel, so they go out of the way. */
enum { ELSEWHERE = 1 << 29 };

void relocatable_lay_out(struct elf_file *file)
{
	uint64_t ends[2] = { 0, ELSEWHERE };
	GElf_Ehdr file_header;
	GElf_Shdr header;

	if (!gelf_getehdr(file->elf, &file_header) || file_header.e_type != ET_REL)
		return;
	for_each_section(section, &header, file) {
		bool stays = header.sh_flags & SHF_EXECINSTR &&
			     !g_str_has_prefix(elf_file_section_name(file, &header), ".init");
		uint64_t *end = &ends[!stays], alignment = header.sh_addralign ?: 1;

		array_resize(&file->section_addresses, elf_ndxscn(section) + 1);
		if (!(header.sh_flags & SHF_ALLOC))
			continue;
		*end = (*end + alignment - 1) & ~(alignment - 1);
		*array_last(&file->section_addresses) = *end;
		*end += header.sh_size;
	}
}

static void apply_section(struct elf_file *file, Elf_Scn *section, const GElf_Shdr *header,
			  uint8_t *bytes, size_t size)
{
	Elf_Data *data = elf_getdata(section, NULL);
	Elf_Data *symbols = elf_getdata(elf_getscn(file->elf, header->sh_link), NULL);
	GElf_Rela relocation;
	GElf_Sym symbol;

	for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
		unsigned type = GELF_R_TYPE(relocation.r_info);
		size_t width = type == R_X86_64_64 ? 8 : type == R_X86_64_32 ? 4 : 0;

		if (width > size || relocation.r_offset > size - width ||
		    !gelf_getsym(symbols, GELF_R_SYM(relocation.r_info), &symbol))
			continue;

		uint64_t value = elf_file_symbol_address(file, &symbol) + relocation.r_addend;

		memcpy(bytes + relocation.r_offset, &value, width);
	}
}

void relocatable_apply(struct elf_file *file, size_t section_number, uint8_t *bytes, size_t size)
{
	GElf_Shdr header;

	if (!file->section_addresses.count)
		return;
	for_each_section(section, &header, file)
		if (header.sh_type == SHT_RELA && header.sh_info == section_number)
			apply_section(file, section, &header, bytes, size);
}
