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

enum { METADATA_MAGIC = 0x424A5342, ALL_TABLES = 64 };
enum { WIDE_STRINGS = 1, WIDE_GUIDS = 2, WIDE_BLOBS = 4, EXTRA_WORD = 0x40 };

/*
 * A table can be found only by adding up those before it, so every layout is needed. A column is
 * a width in bytes, a heap, a row of one table, or a row of any table of a set with a tag.
 */
enum column {
	U16 = 2,
	U32 = 4,
	STRING,
	GUID,
	BLOB,
	ANY_TYPE,
	HAS_CONSTANT,
	HAS_ATTRIBUTE,
	HAS_MARSHAL,
	HAS_SECURITY,
	MEMBER_PARENT,
	HAS_SEMANTICS,
	ANY_METHOD,
	FORWARDED,
	IMPLEMENTATION,
	CONSTRUCTOR,
	SCOPE,
	TYPE_OR_METHOD,
	FIRST_ROW_COLUMN,
};
#define ROW(table) (FIRST_ROW_COLUMN + (table))

static const uint8_t layouts[METADATA_TABLES][MOST_COLUMNS + 1] = {
	[0x00] = { U16, STRING, GUID, GUID, GUID }, /* Module */
	[TYPE_REFS] = { SCOPE, STRING, STRING },
	[TYPES] = { U32, STRING, STRING, ANY_TYPE, ROW(0x04), ROW(METHODS) },
	[0x04] = { U16, STRING, BLOB }, /* Field */
	[METHODS] = { U32, U16, U16, STRING, BLOB, ROW(0x08) },
	[0x08] = { U16, U16, STRING }, /* Param */
	[0x09] = { ROW(TYPES), ANY_TYPE }, /* InterfaceImpl */
	[0x0a] = { MEMBER_PARENT, STRING, BLOB }, /* MemberRef */
	[0x0b] = { U16, HAS_CONSTANT, BLOB }, /* Constant */
	[0x0c] = { HAS_ATTRIBUTE, CONSTRUCTOR, BLOB }, /* CustomAttribute */
	[0x0d] = { HAS_MARSHAL, BLOB }, /* FieldMarshal */
	[0x0e] = { U16, HAS_SECURITY, BLOB }, /* DeclSecurity */
	[0x0f] = { U16, U32, ROW(TYPES) }, /* ClassLayout */
	[0x10] = { U32, ROW(0x04) }, /* FieldLayout */
	[0x11] = { BLOB }, /* StandAloneSig */
	[0x12] = { ROW(TYPES), ROW(0x14) }, /* EventMap */
	[0x14] = { U16, STRING, ANY_TYPE }, /* Event */
	[0x15] = { ROW(TYPES), ROW(0x17) }, /* PropertyMap */
	[0x17] = { U16, STRING, BLOB }, /* Property */
	[0x18] = { U16, ROW(METHODS), HAS_SEMANTICS }, /* MethodSemantics */
	[0x19] = { ROW(TYPES), ANY_METHOD, ANY_METHOD }, /* MethodImpl */
	[0x1a] = { STRING }, /* ModuleRef */
	[0x1b] = { BLOB }, /* TypeSpec */
	[0x1c] = { U16, FORWARDED, STRING, ROW(0x1a) }, /* ImplMap */
	[0x1d] = { U32, ROW(0x04) }, /* FieldRVA */
	[0x20] = { U32, U32, U32, U32, BLOB, STRING, STRING }, /* Assembly */
	[0x23] = { U32, U32, U32, BLOB, STRING, STRING, BLOB }, /* AssemblyRef */
	[0x26] = { U32, STRING, BLOB }, /* File */
	[0x27] = { U32, U32, STRING, STRING, IMPLEMENTATION }, /* ExportedType */
	[0x28] = { U32, U32, STRING, IMPLEMENTATION }, /* ManifestResource */
	[NESTINGS] = { ROW(TYPES), ROW(TYPES) },
	[0x2a] = { U16, U16, TYPE_OR_METHOD, STRING }, /* GenericParam */
	[0x2b] = { ANY_METHOD, BLOB }, /* MethodSpec */
	[0x2c] = { ROW(0x2a), ANY_TYPE }, /* GenericParamConstraint */
	[DOCUMENTS] = { BLOB, GUID, BLOB, GUID },
	[METHOD_LINES] = { ROW(DOCUMENTS), BLOB },
};

#define T(table) (UINT64_C(1) << (table))
static const struct {
	unsigned tag_bits;
	uint64_t tables;
} table_sets[FIRST_ROW_COLUMN] = {
	[ANY_TYPE] = { 2, T(TYPES) | T(TYPE_REFS) | T(0x1b) },
	[HAS_CONSTANT] = { 2, T(0x04) | T(0x08) | T(0x17) },
	[HAS_ATTRIBUTE] = { 5, T(0x00) | T(TYPE_REFS) | T(TYPES) | T(0x04) | T(METHODS) | T(0x08) |
				       T(0x09) | T(0x0a) | T(0x0e) | T(0x11) | T(0x14) | T(0x17) |
				       T(0x1a) | T(0x1b) | T(0x20) | T(0x23) | T(0x26) | T(0x27) |
				       T(0x28) | T(0x2a) | T(0x2b) | T(0x2c) },
	[HAS_MARSHAL] = { 1, T(0x04) | T(0x08) },
	[HAS_SECURITY] = { 2, T(TYPES) | T(METHODS) | T(0x20) },
	[MEMBER_PARENT] = { 3, T(TYPES) | T(TYPE_REFS) | T(0x1a) | T(METHODS) | T(0x1b) },
	[HAS_SEMANTICS] = { 1, T(0x14) | T(0x17) },
	[ANY_METHOD] = { 1, T(METHODS) | T(0x0a) },
	[FORWARDED] = { 1, T(0x04) | T(METHODS) },
	[IMPLEMENTATION] = { 2, T(0x26) | T(0x23) | T(0x27) },
	[CONSTRUCTOR] = { 3, T(METHODS) | T(0x0a) },
	[SCOPE] = { 2, T(0x00) | T(0x1a) | T(0x23) | T(TYPE_REFS) },
	[TYPE_OR_METHOD] = { 1, T(TYPES) | T(METHODS) },
};

static unsigned column_width(unsigned column, uint8_t heaps, const uint32_t rows[ALL_TABLES])
{
	if (column <= U32)
		return column;
	if (column <= BLOB)
		return heaps & (WIDE_STRINGS << (column - STRING)) ? 4 : 2;
	if (column >= FIRST_ROW_COLUMN)
		return rows[column - FIRST_ROW_COLUMN] >> 16 ? 4 : 2;
	for (unsigned table = 0; table < ALL_TABLES; table++)
		if (table_sets[column].tables & T(table) &&
		    rows[table] >> (16 - table_sets[column].tag_bits))
			return 4;
	return 2;
}

static bool read_tables(struct metadata *metadata, struct cursor *stream)
{
	uint32_t rows[ALL_TABLES];

	cursor_take(stream, 6); /* spare, version */

	uint8_t heaps = cursor_u16(stream);
	uint64_t present = cursor_u64(stream);

	cursor_u64(stream); /* which are sorted */
	for (unsigned table = 0; table < ALL_TABLES; table++)
		rows[table] = present & T(table) ? cursor_u32(stream) : 0;
	if (heaps & EXTRA_WORD)
		cursor_u32(stream);
	for (unsigned table = 0; table < METADATA_TABLES; table++) {
		__auto_type found = &metadata->tables[table];

		for (unsigned i = 0; layouts[table][i]; i++) {
			found->row_size += column_width(layouts[table][i], heaps, rows);
			found->offsets[i + 1] = found->row_size;
		}
		found->cells = cursor_take_items(stream, rows[table], found->row_size);
		if (stream->overrun || (rows[table] && !found->row_size))
			return false;
		found->rows = rows[table];
	}
	return true;
}

bool metadata_parse(struct metadata *metadata, struct cursor bytes)
{
	struct cursor none = cursor_over(NULL, 0), tables = none;

	*metadata = (struct metadata){ .strings = none, .blobs = none, .pdb = none };
	bytes = cursor_split(&bytes, cursor_left(&bytes));
	if (cursor_u32(&bytes) != METADATA_MAGIC)
		return false;
	cursor_u64(&bytes); /* version, spare */
	cursor_take(&bytes, cursor_u32(&bytes)); /* the version in words */
	cursor_u16(&bytes);
	for (unsigned count = cursor_u16(&bytes); count && !bytes.overrun; count--) {
		struct cursor place = bytes;

		cursor_seek(&place, cursor_u32(&bytes));

		struct cursor stream = cursor_split(&place, cursor_u32(&bytes));
		const char *name = cursor_string(&bytes);

		cursor_take(&bytes, -cursor_offset(&bytes) % 4);
		if (!strcmp(name, "#~"))
			tables = stream;
		else if (!strcmp(name, "#Strings"))
			metadata->strings = stream;
		else if (!strcmp(name, "#Blob"))
			metadata->blobs = stream;
		else if (!strcmp(name, "#Pdb"))
			metadata->pdb = stream;
	}
	return read_tables(metadata, &tables);
}

uint32_t metadata_cell(const struct metadata *metadata, enum metadata_table table, uint32_t row,
		       unsigned column)
{
	__auto_type found = &metadata->tables[table];
	uint32_t value = 0;

	if (row && row <= found->rows)
		memcpy(&value,
		       found->cells + (size_t)(row - 1) * found->row_size + found->offsets[column],
		       found->offsets[column + 1] - found->offsets[column]);
	return value;
}

const char *metadata_string(const struct metadata *metadata, uint32_t offset)
{
	struct cursor heap = metadata->strings;

	cursor_seek(&heap, offset);
	return cursor_string(&heap);
}

struct cursor metadata_blob(const struct metadata *metadata, uint32_t offset)
{
	struct cursor heap = metadata->blobs;

	cursor_seek(&heap, offset);
	return cursor_split(&heap, metadata_unsigned(&heap));
}

uint32_t metadata_search(const struct metadata *metadata, enum metadata_table table,
			 unsigned column, uint32_t value)
{
	uint32_t low = 0, high = metadata->tables[table].rows;

	while (low < high) {
		uint32_t middle = high - (high - low) / 2;

		if (metadata_cell(metadata, table, middle, column) <= value)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}

uint32_t metadata_unsigned(struct cursor *blob)
{
	uint32_t value = cursor_u8(blob);

	if (!(value & 0x80))
		return value;
	value = (value & 0x7f) << 8 | cursor_u8(blob);
	if (!(value & 0x4000))
		return value;
	value = (value & 0x1fff) << 8 | cursor_u8(blob);
	return value << 8 | cursor_u8(blob);
}

/* The sign is rotated into the lowest bit. */
int32_t metadata_signed(struct cursor *blob)
{
	const uint8_t *start = blob->at;
	uint32_t value = metadata_unsigned(blob);
	unsigned bits = blob->at - start == 1 ? 6 : blob->at - start == 2 ? 13 : 28;

	return (int32_t)(value >> 1) - (value & 1 ? 1 << bits : 0);
}
