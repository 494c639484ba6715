#include "resolve/dotnet/assembly.h"

#include <libdeflate.h>

enum { MZ_MAGIC = 0x5a4d, PE_MAGIC = 0x4550, PE_64_BIT = 0x20b, PE_POINTER_OFFSET = 0x3c };
enum { DEBUG_DIRECTORY = 6, CLI_DIRECTORY = 14, DIRECTORY_BYTES = 8, MOST_SECTIONS = 96 };
enum { CLI_METADATA_OFFSET = 8, CLI_NATIVE_HEADER_OFFSET = 64 };
enum { DEBUG_CODE_VIEW = 2, CODE_VIEW_MAGIC = 0x53445352, PORTABLE_PDB_VERSION = 0x504d };
enum { DEBUG_EMBEDDED_PDB = 17, EMBEDDED_PDB_MAGIC = 0x4244504d, MOST_DEFLATE_RATIO = 1032 };

struct section {
	char name[8];
	uint32_t memory_size, address, size, offset, unused[4];
};

struct debug_entry {
	uint32_t flags, time, version, type, size, address, offset;
};

struct cursor assembly_at(const struct assembly *assembly, uint64_t address)
{
	struct cursor sections = assembly->sections, file = assembly->file;
	struct section section;

	while (cursor_copy(&sections, &section, sizeof(section))) {
		uint64_t within = address - section.address;

		if (within >= section.size)
			continue;
		cursor_seek(&file, section.offset + within);
		return cursor_split(&file, section.size - within);
	}
	return cursor_over(NULL, 0);
}

bool assembly_address(const struct assembly *assembly, uint64_t offset, uint64_t *address)
{
	struct cursor sections = assembly->sections;
	struct section section;

	while (cursor_copy(&sections, &section, sizeof(section))) {
		*address = offset - section.offset + section.address;
		if (offset - section.offset < section.size)
			return true;
	}
	return false;
}

/* What the address and size at an offset into a header lead to. */
static struct cursor follow_at(const struct assembly *assembly, struct cursor header, size_t offset)
{
	cursor_seek(&header, offset);

	struct cursor target = assembly_at(assembly, cursor_u32(&header));

	return cursor_split(&target, cursor_u32(&header));
}

bool assembly_parse(struct assembly *assembly, const void *bytes, size_t size)
{
	struct cursor file = cursor_over(bytes, size);

	assembly->file = file;
	if (cursor_u16(&file) != MZ_MAGIC)
		return false;
	cursor_seek(&file, PE_POINTER_OFFSET);
	cursor_seek(&file, cursor_u32(&file));
	if (cursor_u32(&file) != PE_MAGIC)
		return false;
	cursor_u16(&file); /* the machine */

	unsigned section_count = cursor_u16(&file);

	cursor_take(&file, 12); /* time, symbols */

	unsigned header_size = cursor_u32(&file) & 0xffff;
	struct cursor header = cursor_split(&file, header_size);
	size_t directories = cursor_u16(&header) == PE_64_BIT ? 112 : 96;

	assembly->sections = cursor_split(&file, section_count * sizeof(struct section));
	if (file.overrun || section_count > MOST_SECTIONS)
		return false;

	struct cursor cli =
		follow_at(assembly, header, directories + CLI_DIRECTORY * DIRECTORY_BYTES);

	assembly->debug_directory =
		follow_at(assembly, header, directories + DEBUG_DIRECTORY * DIRECTORY_BYTES);
	assembly->metadata = follow_at(assembly, cli, CLI_METADATA_OFFSET);
	assembly->native_header = follow_at(assembly, cli, CLI_NATIVE_HEADER_OFFSET);
	return cursor_left(&assembly->metadata);
}

/*
 * What the debug directory has of a type; empty if nothing. Precompiled code may have a second
 * DEBUG_CODE_VIEW, for a PDB of its native code.
 */
static struct cursor debug_data(const struct assembly *assembly, uint32_t type)
{
	struct cursor directory = assembly->debug_directory, file = assembly->file;
	struct debug_entry entry;

	while (cursor_copy(&directory, &entry, sizeof(entry))) {
		if (entry.type != type ||
		    (type == DEBUG_CODE_VIEW && entry.version >> 16 != PORTABLE_PDB_VERSION))
			continue;
		cursor_seek(&file, entry.offset);
		return cursor_split(&file, entry.size);
	}
	return cursor_over(NULL, 0);
}

GBytes *assembly_embedded_pdb(const struct assembly *assembly)
{
	struct cursor packed = debug_data(assembly, DEBUG_EMBEDDED_PDB);
	bool is_pdb = cursor_u32(&packed) == EMBEDDED_PDB_MAGIC;
	uint32_t size = cursor_u32(&packed);

	if (!is_pdb || size / MOST_DEFLATE_RATIO > cursor_left(&packed))
		return NULL;

	g_autofree uint8_t *pdb = g_try_malloc(size);
	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
	bool is_whole = pdb && inflater &&
			!libdeflate_deflate_decompress(inflater, packed.at, cursor_left(&packed),
						       pdb, size, NULL);

	libdeflate_free_decompressor(inflater);
	return is_whole ? g_bytes_new_take(g_steal_pointer(&pdb), size) : NULL;
}

bool assembly_pdb_identity(const struct assembly *assembly, const uint8_t **guid, const char **path)
{
	struct cursor identity = debug_data(assembly, DEBUG_CODE_VIEW);
	uint32_t magic = cursor_u32(&identity);

	*guid = cursor_take(&identity, GUID_BYTES);
	cursor_u32(&identity); /* the age */
	*path = cursor_string(&identity);
	return magic == CODE_VIEW_MAGIC && !identity.overrun;
}
