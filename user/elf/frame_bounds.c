#include "elf/frame_bounds.h"

#include "elf/frame_entries.h"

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
