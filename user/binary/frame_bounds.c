#include "binary/frame_bounds.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/cursor.h"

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

static void add_entry(struct ranges *bounds, const Dwarf_FDE *fde, uint64_t address_of_start,
		      uint8_t encoding, bool is_64_bit)
{
	struct cursor fields = cursor_over(fde->start, fde->end - fde->start);
	uint64_t start = read_encoded(&fields, encoding, is_64_bit);
	uint64_t size = read_encoded(&fields, encoding, is_64_bit);

	if ((encoding & RELATION_BITS) == DW_EH_PE_pcrel)
		start += address_of_start;
	else if (encoding & RELATION_BITS)
		return;
	if (!fields.overrun)
		ranges_add(bounds, start, start + size, 0);
}

static void read_entries(struct elf_file *file, struct ranges *bounds)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section(file, ".eh_frame", &header);
	Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
	const unsigned char *ident = (const void *)elf_getident(file->elf, NULL);
	g_autoptr(GHashTable) encodings = g_hash_table_new(NULL, NULL);
	bool is_64_bit = elf_file_is_64_bit(file);
	Dwarf_CFI_Entry entry;
	void *encoding;

	for (Dwarf_Off at = 0, next; data && !dwarf_next_cfi(ident, data, true, at, &next, &entry);
	     at = next) {
		if (dwarf_cfi_cie_p(&entry))
			g_hash_table_insert(
				encodings, GSIZE_TO_POINTER(at),
				GUINT_TO_POINTER(address_encoding(&entry.cie, is_64_bit)));
		else if (g_hash_table_lookup_extended(encodings,
						      GSIZE_TO_POINTER(entry.fde.CIE_pointer), NULL,
						      &encoding))
			add_entry(bounds, &entry.fde,
				  header.sh_addr + (entry.fde.start - (const uint8_t *)data->d_buf),
				  GPOINTER_TO_UINT(encoding), is_64_bit);
	}
}

void frame_bounds_read(struct elf_file *file, struct ranges *bounds)
{
	struct elf_file *brief = elf_file_again(file);

	read_entries(brief ?: file, bounds);
	elf_file_close(brief);
	ranges_sort(bounds);
}
