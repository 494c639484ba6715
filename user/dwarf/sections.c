#include "dwarf/sections.h"

#include <sys/mman.h>

#include "base/parallel.h"
#include "elf/compression.h"
#include "elf/file.h"
#include "system/file.h"

/* Beyond what deflate can reach, and what zstd does on real DWARF. */
enum { MOST_RATIO = 2000 };

static const char section_names[DEBUG_SECTIONS][20] = {
	[DEBUG_INFO] = ".debug_info",
	[DEBUG_LINE] = ".debug_line",
	[DEBUG_ABBREV] = ".debug_abbrev",
	[DEBUG_STR] = ".debug_str",
	[DEBUG_STR_OFFSETS] = ".debug_str_offsets",
	[DEBUG_LINE_STR] = ".debug_line_str",
	[DEBUG_ADDR] = ".debug_addr",
	[DEBUG_RANGES] = ".debug_ranges",
	[DEBUG_RNGLISTS] = ".debug_rnglists",
	[DEBUG_ARANGES] = ".debug_aranges",
	[DEBUG_CU_INDEX] = ".debug_cu_index",
};

/* One for each view. They come first in memory, so every section has a positive offset. */
struct headers {
	Elf64_Ehdr file;
	Elf64_Shdr sections[2 + DEBUG_SECTIONS]; /* none, the names, the rest */
	char names[1 + DEBUG_SECTIONS][sizeof(*section_names)];
};

struct stored_section {
	size_t number; /* in the file; 0 if it is absent */
	uint64_t offset, packed_size, size;
	unsigned method; /* 0 if it is not compressed */
	size_t start; /* of its room in the memory */
	uint8_t *bytes;
	bool loaded;
};

struct loading {
	int fd;
	uint8_t *memory;
	bool may_map; /* not if relocations must be written in */
	struct stored_section stored[DEBUG_SECTIONS];
};

static int section_by_name(const char *name)
{
	name += g_str_has_prefix(name, ".z") ? 2 : *name == '.';
	for (int i = 0; i < DEBUG_SECTIONS; i++) {
		const char *plain = section_names[i] + 1;

		if (g_str_has_prefix(name, plain) &&
		    (!name[strlen(plain)] || !strcmp(name + strlen(plain), ".dwo")))
			return i;
	}
	return -1;
}

static bool locate(struct elf_file *file, const GElf_Shdr *header, bool old_style,
		   struct stored_section *stored)
{
	size_t size = MIN(header->sh_size, sizeof(Elf64_Chdr));
	const uint8_t *bytes = elf_file_read(file, header->sh_offset, size);
	struct cursor start = cursor_over(bytes, bytes ? size : 0);

	stored->size = header->sh_size;
	if (header->sh_flags & SHF_COMPRESSED) {
		unsigned word = elf_file_is_64_bit(file) ? 8 : 4;

		stored->method = (uint32_t)cursor_word(&start, word);
		stored->size = cursor_word(&start, word);
		cursor_word(&start, word);
	} else if (old_style) {
		stored->method = ELFCOMPRESS_ZLIB;
		cursor_u32(&start);
		stored->size = GUINT64_FROM_BE(cursor_u64(&start));
	}
	stored->offset = header->sh_offset + cursor_offset(&start);
	stored->packed_size = header->sh_size - cursor_offset(&start);
	return bytes && !start.overrun && header->sh_size <= file->stamp.size - header->sh_offset &&
	       stored->size / MOST_RATIO <= stored->packed_size;
}

static size_t whole_pages(size_t size)
{
	return (size + FILE_MAP_PAGE - 1) & -(size_t)FILE_MAP_PAGE;
}

/* With a page for file_map_over, and zeros after it for a last string that lacks its NUL. */
static size_t room_for(size_t size)
{
	return size ? whole_pages(size) + 2 * FILE_MAP_PAGE : 0;
}

static bool unpack(const struct loading *loading, const struct stored_section *stored)
{
	size_t room = room_for(stored->packed_size);
	uint8_t *memory = file_map_reserve(room);

	if (!memory)
		return false;

	const uint8_t *packed =
		file_map_over(memory, loading->fd, stored->offset, stored->packed_size);
	bool whole = packed && section_unpack(stored->method, packed, stored->packed_size,
					      stored->bytes, stored->size, loading->may_map);

	munmap(memory, room);
	return whole;
}

static void load(void *context, uint32_t i)
{
	struct loading *loading = context;
	struct stored_section *stored = &loading->stored[i];

	stored->bytes = loading->memory + stored->start;
	if (stored->method) {
		stored->loaded = unpack(loading, stored);
	} else if (loading->may_map && stored->size) {
		/* Few units are used: reading all makes a report on Python 20% slower. */
		stored->bytes =
			file_map_over(stored->bytes, loading->fd, stored->offset, stored->size);
		stored->loaded = stored->bytes;
	} else {
		stored->loaded =
			file_read_at(loading->fd, stored->bytes, stored->size, stored->offset);
	}
}

static void locate_all(struct elf_file *file, struct loading *loading, bool *damaged)
{
	GElf_Shdr header;

	for_each_section(section, &header, file) {
		const char *name = elf_file_section_name(file, &header);
		struct stored_section stored = { .number = elf_ndxscn(section) };
		int which = section_by_name(name);

		if (which < 0 || header.sh_type == SHT_NOBITS || !header.sh_size)
			continue;
		if (locate(file, &header, name[1] == 'z', &stored))
			loading->stored[which] = stored;
		else
			*damaged = true;
	}
}

struct debug_sections *debug_sections_read(struct elf_file *file, uint32_t most_views)
{
	struct debug_sections *sections = g_new0(struct debug_sections, 1);
	struct loading loading = { .fd = file->fd, .may_map = !file->section_addresses.count };

	sections->size = whole_pages(most_views * sizeof(struct headers));
	locate_all(file, &loading, &sections->damaged);
	for (int i = 0; i < DEBUG_SECTIONS; i++) {
		loading.stored[i].start = sections->size;
		sections->size += room_for(loading.stored[i].size);
	}
	loading.memory = sections->memory = file_map_reserve(sections->size);
	if (sections->memory) {
		sections->most_views = most_views;
		parallel_for(DEBUG_SECTIONS, load, &loading);
	}
	for (int i = 0; i < DEBUG_SECTIONS; i++) {
		const struct stored_section *stored = &loading.stored[i];

		sections->damaged |= !stored->loaded;
		sections->whole.parts[i] =
			cursor_over(stored->bytes, stored->loaded ? stored->size : 0);
		if (stored->loaded && stored->number)
			relocatable_apply(file, stored->number, stored->bytes, stored->size);
	}
	return sections;
}

void debug_sections_free(struct debug_sections *sections)
{
	if (!sections)
		return;
	for_each(dwarf, &sections->opened) {
		Elf *elf = dwarf_getelf(*dwarf);

		dwarf_end(*dwarf);
		elf_end(elf);
	}
	array_free(&sections->opened);
	if (sections->memory)
		munmap(sections->memory, sections->size);
	g_free(sections);
}

static void describe(struct headers *headers, const struct debug_view *view)
{
	*headers = (struct headers){
		.file = elf_header_for_sections(ET_EXEC, offsetof(struct headers, sections),
						G_N_ELEMENTS(headers->sections)),
		.sections[1] = { .sh_type = SHT_STRTAB,
				 .sh_offset = offsetof(struct headers, names),
				 .sh_size = sizeof(headers->names) },
	};
	memcpy(headers->names + 1, section_names, sizeof(section_names));
	for (int i = 0; i < DEBUG_CU_INDEX; i++)
		if (cursor_left(&view->parts[i]))
			headers->sections[2 + i] = (Elf64_Shdr){
				.sh_name = (1 + i) * sizeof(*section_names),
				.sh_type = SHT_PROGBITS,
				.sh_offset = view->parts[i].at - (const uint8_t *)headers,
				.sh_size = cursor_left(&view->parts[i]),
			};
}

Dwarf *debug_sections_open(struct debug_sections *sections, const struct debug_view *view)
{
	if (sections->opened.count == sections->most_views)
		return NULL;

	struct headers *headers = (struct headers *)sections->memory + sections->opened.count;

	describe(headers, view);

	Elf *elf =
		elf_memory((char *)headers, sections->memory + sections->size - (uint8_t *)headers);
	Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);

	if (dwarf)
		array_push(&sections->opened, dwarf);
	else
		elf_end(elf);
	return dwarf;
}

struct cursor dwarf_take_unit(struct cursor *section, unsigned *offset_size)
{
	uint64_t length = cursor_u32(section);

	*offset_size = length == UINT32_MAX ? 8 : 4;
	return cursor_split(section, length == UINT32_MAX ? cursor_u64(section) : length);
}
