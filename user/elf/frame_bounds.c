#include "elf/frame_bounds.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/table.h"

enum { FORMAT_BITS = 0x0f, RELATION_BITS = 0x70 };

static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding, bool is_64_bit)
{
	switch (encoding & FORMAT_BITS) {
	case DW_EH_PE_absptr:
		return is_64_bit ? cursor_u64(cursor) : cursor_u32(cursor);
	case DW_EH_PE_udata4:
		return cursor_u32(cursor);
	case DW_EH_PE_sdata4:
		return (int32_t)cursor_u32(cursor);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_u64(cursor);
	}
	cursor->overrun = true;
	return 0;
}

static uint8_t address_encoding(const Dwarf_CIE *cie, bool is_64_bit)
{
	struct cursor data = cursor_over(cie->augmentation_data, cie->augmentation_data_size);

	for (const char *letter = cie->augmentation; *letter; letter++) {
		if (*letter == 'R')
			return cursor_u8(&data);
		if (*letter == 'L')
			cursor_u8(&data);
		if (*letter == 'P')
			read_encoded(&data, cursor_u8(&data), is_64_bit);
	}
	return DW_EH_PE_absptr;
}

/* What a shared entry says of those that refer to it. */
struct layout {
	uint64_t offset; /* the key */
	uint8_t encoding;
	bool has_extras;
};

static bool read_function(struct frame_entry *entry, const Dwarf_FDE *fde, uint64_t fde_address,
			  const struct layout *layout, bool is_64_bit)
{
	struct cursor *fields = &entry->program;
	unsigned relation = layout->encoding & RELATION_BITS;

	*fields = cursor_over(fde->start, fde->end - fde->start);
	entry->start = read_encoded(fields, layout->encoding, is_64_bit);
	entry->start += relation == DW_EH_PE_pcrel ? fde_address : 0;
	entry->size = read_encoded(fields, layout->encoding, is_64_bit);
	if (layout->has_extras)
		cursor_take(fields, cursor_varint(fields));
	return !fields->overrun && (!relation || relation == DW_EH_PE_pcrel);
}

bool frame_entries_visit(const unsigned char ident[EI_NIDENT], Elf_Data *table, uint64_t address,
			 void (*visit)(void *context, const struct frame_entry *entry),
			 void *context)
{
	bool is_64_bit = ident[EI_CLASS] == ELFCLASS64, all_read = true;
	TABLE(struct layout) layouts = { 0 };
	Dwarf_CFI_Entry raw;
	int end;

	for (Dwarf_Off at = 0, next; !(end = dwarf_next_cfi(ident, table, true, at, &next, &raw));
	     at = next) {
		struct frame_entry entry = { 0 };

		if (dwarf_cfi_cie_p(&raw)) {
			const Dwarf_CIE *cie = &raw.cie;

			array_push(&layouts, (struct layout){ at, address_encoding(cie, is_64_bit),
							      *cie->augmentation == 'z' });
			all_read &= !*cie->augmentation || *cie->augmentation == 'z';
			entry.program = cursor_over(cie->initial_instructions,
						    cie->initial_instructions_end -
							    cie->initial_instructions);
			visit(context, &entry);
			continue;
		}

		uint32_t row = table_find_key(&layouts, &raw.fde.CIE_pointer, sizeof(uint64_t));

		if (row != TABLE_ABSENT &&
		    read_function(&entry, &raw.fde,
				  address + (raw.fde.start - (const uint8_t *)table->d_buf),
				  &layouts.items[row], is_64_bit))
			visit(context, &entry);
		else
			all_read = false;
	}
	table_free(&layouts);
	return all_read && end > 0;
}

static void add_entry(void *bounds, const struct frame_entry *entry)
{
	ranges_add(bounds, entry->start, entry->start + entry->size, 0);
}

void frame_bounds_read(struct elf_file *file, struct ranges *bounds)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section(file, ".eh_frame", &header);
	Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;

	if (data)
		frame_entries_visit((const void *)elf_getident(file->elf, NULL), data,
				    header.sh_addr, add_entry, bounds);
	ranges_sort(bounds);
}
