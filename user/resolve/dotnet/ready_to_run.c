#include "resolve/dotnet/ready_to_run.h"

#include "resolve/dotnet/method_name.h"

/* ---- The encodings that the tables are made of. ---- */

enum { ARRAY_BLOCK = 16 };

/* The count of low bits that are set says how many more bytes there are. */
static int64_t native_number(struct cursor *cursor, bool is_signed)
{
	uint64_t value = cursor_u8(cursor);
	unsigned more = __builtin_ctz(~value);

	if (more >= 4)
		return is_signed ? (int32_t)cursor_u32(cursor) : (int64_t)cursor_u32(cursor);
	for (unsigned i = 1; i <= more; i++)
		value |= (uint64_t)cursor_u8(cursor) << 8 * i;
	value >>= more + 1;

	unsigned bits = 7 * (more + 1);

	return (int64_t)value - (is_signed && value >> (bits - 1) ? 1 << bits : 0);
}

/* Slot `index` of the offsets at the start of `table`, which are 1 << `scale` bytes each. */
static uint32_t native_offset(struct cursor table, unsigned scale, uint64_t index)
{
	cursor_seek(&table, index << scale);
	return scale == 0   ? cursor_u8(&table)
	       : scale == 1 ? cursor_u16(&table)
			    : cursor_u32(&table);
}

/* Each block of a sparse array is a binary tree over the index's low bits. */
static bool find_in_block(struct cursor *node, uint32_t index)
{
	for (uint32_t bit = ARRAY_BLOCK / 2; bit; bit /= 2) {
		size_t start = cursor_offset(node);
		uint32_t value = native_number(node, false);

		if (!(value & 3))
			return value >> 2 == index;
		if (!(value & (index & bit ? 2 : 1)))
			return false;
		if (index & bit)
			cursor_seek(node, start + (value >> 2));
	}
	return true;
}

/* Places `element` at an element of a sparse array, if it has that one. */
static bool native_array_find(struct cursor array, uint32_t index, struct cursor *element)
{
	uint32_t header = native_number(&array, false);

	*element = cursor_split(&array, cursor_left(&array));
	cursor_seek(element, native_offset(*element, header & 3, index / ARRAY_BLOCK));
	return index < header >> 2 && find_in_block(element, index % ARRAY_BLOCK);
}

/* .NET 10 writes version 16. A later layout than these would give wrong lines, so it gives none. */
enum { PACKED_VERSION = 16, ASYNC_VERSION = 17, NEWEST_VERSION = 17 };
/* Since ASYNC_VERSION, a first size of 0 is followed by the sizes of six parts. */
enum { LONG_HEADER_PARTS = 6 };

/* The low bits of each byte come first. */
struct bits {
	struct cursor bytes;
	uint64_t held;
	unsigned count;
};

static uint32_t take_bits(struct bits *bits, unsigned count)
{
	for (; bits->count < count; bits->count += 8)
		bits->held |= (uint64_t)cursor_u8(&bits->bytes) << bits->count;

	uint32_t value = bits->held & ((UINT64_C(1) << count) - 1);

	bits->held >>= count;
	bits->count -= count;
	return value;
}

/* Three bits at a time from the top, each group with a fourth that says that more follow. */
static uint32_t take_number(struct bits *bits)
{
	uint32_t value = 0, group;

	do {
		group = take_bits(bits, 4);
		value = value << 3 | (group & 7);
	} while (group & 8);
	return value;
}

/* What follows starts at the next whole byte. */
static void align(struct bits *bits)
{
	bits->held = bits->count = 0;
}

/* Methods with the same map share one: an element may only say how far back it is. */
static struct cursor find_map(struct cursor section, unsigned version, uint32_t body)
{
	struct bits head = { 0 };

	if (!native_array_find(section, body, &head.bytes))
		return cursor_over(NULL, 0);

	uint64_t element = cursor_offset(&head.bytes), back = native_number(&head.bytes, false);

	if (back)
		cursor_seek(&head.bytes, element - back);

	uint32_t size = take_number(&head);
	unsigned other_parts = 1;

	if (!size && version >= ASYNC_VERSION) {
		size = take_number(&head);
		other_parts = LONG_HEADER_PARTS - 1;
	}
	while (other_parts--)
		take_number(&head);
	return cursor_split(&head.bytes, size);
}

/* Native offsets are steps, and IL offsets count from the lowest of the special ones. */
static void add_entry(il_map *map, const struct bits *bits, uint32_t *native, uint32_t step,
		      uint32_t il_offset)
{
	if (!bits->bytes.overrun)
		il_map_add(map, *native += step, il_offset + (uint32_t)IL_EPILOGUE);
}

static void read_numbers(struct bits *bits, uint32_t count, il_map *map)
{
	for (uint32_t native = 0; count-- && !bits->bytes.overrun;) {
		uint32_t step = take_number(bits), il_offset = take_number(bits);

		take_number(bits); /* the kind of place */
		add_entry(map, bits, &native, step, il_offset);
	}
}

static void read_packed(struct bits *bits, uint32_t count, unsigned kind_width, il_map *map)
{
	uint32_t step_width = take_number(bits), il_width = take_number(bits); /* each less one */

	align(bits);
	if (step_width >= 32 || il_width >= 32)
		return;
	for (uint32_t native = 0; count-- && !bits->bytes.overrun;) {
		take_bits(bits, kind_width);

		uint32_t step = take_bits(bits, step_width + 1);

		add_entry(map, bits, &native, step, take_bits(bits, il_width + 1));
	}
}

/*
 * Appends a method's map from native offsets to IL offsets. `section` is the debug section of an
 * image of that major `version`, and `body` the method's first.
 */
static void ready_to_run_map(struct cursor section, unsigned version, uint32_t body, il_map *map)
{
	if (version > NEWEST_VERSION)
		return;

	struct bits bits = { .bytes = find_map(section, version, body) };
	uint32_t count = take_number(&bits);

	if (version < PACKED_VERSION)
		read_numbers(&bits, count, map);
	else
		read_packed(&bits, count, version < ASYNC_VERSION ? 2 : 3, map);
}

/* ---- The image. ---- */

enum { READY_TO_RUN_MAGIC = 0x00525452 };
enum {
	SECTION_BODIES = 102,
	SECTION_METHODS = 103,
	SECTION_DEBUG = 105,
	SECTION_CALL_THUNKS = 106,
	SECTION_GENERIC_METHODS = 109,
	SECTION_COLD_PARTS = 120,
};

/* The flags that begin a generic method's signature. */
enum {
	HAS_TYPE_ARGUMENTS = 0x04,
	HAS_SLOT_FOR_TOKEN = 0x08,
	HAS_MEMBER_REFERENCE = 0x10,
	HAS_CONSTRAINT = 0x20,
	HAS_OWNER = 0x40,
	HAS_OTHER_MODULE = 0x80,
};

enum { MOST_SIGNATURE_BYTES = 4096 };

/* A method's own body is followed by those of its exception handlers. */
struct method_body {
	uint32_t start, end, unwinding;
};

struct owner {
	uint32_t method; /* a row of METHODS; 0 if it is another assembly's */
	bool is_entry;
	uint32_t entry; /* the body that the method begins with */
};

struct ready_to_run {
	struct image image;
	GBytes *file;
	struct assembly assembly;
	struct metadata metadata;
	struct cursor bodies;
	struct code_range thunks;
	ARRAY(struct owner) owners; /* one for each body */
	struct pool names;

	unsigned version;
	struct cursor maps;
	struct pdb_lines *pdb; /* NULL if none matches */
	struct code_lines lines; /* of the method that was asked about last */
	uint32_t lines_of_plus_one; /* its first body; else a method of n lines would cost n * n */
};

static void read_entry_point(struct ready_to_run *code, struct cursor *entry, uint32_t method)
{
	uint32_t value = native_number(entry, false);
	uint32_t body = value >> (value & 1 ? 2 : 1);

	if (!entry->overrun && body < code->owners.count)
		code->owners.items[body] =
			(struct owner){ .method = method, .is_entry = true, .entry = body };
}

static void read_methods(struct ready_to_run *code, struct cursor section)
{
	struct cursor entry;

	for (uint32_t i = 0; i < code->metadata.tables[METHODS].rows; i++)
		if (native_array_find(section, i, &entry))
			read_entry_point(code, &entry, i + 1);
}

/* The row of TYPES that a type signature names or instantiates; 0 if it is another assembly's. */
static uint32_t own_type(struct cursor signature)
{
	uint8_t element = cursor_u8(&signature);

	if (element == ELEMENT_GENERIC)
		element = cursor_u8(&signature);

	uint32_t token = metadata_unsigned(&signature);

	return (element == ELEMENT_CLASS || element == ELEMENT_VALUE_TYPE) && !(token & 3)
		       ? token >> 2
		       : 0;
}

static void read_generic_method(struct ready_to_run *code, struct cursor entry)
{
	uint32_t flags = metadata_unsigned(&entry);

	if (flags & HAS_OTHER_MODULE)
		metadata_unsigned(&entry);

	struct cursor owner = entry;

	if (flags & HAS_OWNER)
		signature_skip_type(&entry);

	uint32_t method = metadata_unsigned(&entry);
	uint32_t types = flags & HAS_TYPE_ARGUMENTS ? metadata_unsigned(&entry) : 0;

	for (types += !!(flags & HAS_CONSTRAINT); types && !entry.overrun; types--)
		signature_skip_type(&entry);
	if (flags & (HAS_OTHER_MODULE | HAS_MEMBER_REFERENCE | HAS_SLOT_FOR_TOKEN) ||
	    method > code->metadata.tables[METHODS].rows ||
	    (flags & HAS_OWNER && own_type(owner) != signature_owner(&code->metadata, method)))
		method = 0;
	read_entry_point(code, &entry, method);
}

/* A hash table, whose buckets lie end to end. An entry is a hash byte and a relative offset. */
static void read_generic_methods(struct ready_to_run *code, struct cursor section)
{
	uint8_t header = cursor_u8(&section);
	struct cursor table = cursor_split(&section, cursor_left(&section));
	uint64_t end = native_offset(table, header & 3, UINT64_C(1) << MIN(header >> 2, 31));

	cursor_seek(&table, native_offset(table, header & 3, 0));
	while (cursor_offset(&table) < end && !table.overrun) {
		struct cursor entry = table;

		cursor_u8(&table);

		int64_t origin = cursor_offset(&table);

		cursor_seek(&entry, origin + native_number(&table, true));
		entry.end = entry.at + MIN(cursor_left(&entry), MOST_SIGNATURE_BYTES);
		read_generic_method(code, entry);
	}
}

/* A section's size leaves out what it refers to, so tables are read to the end of the PE's. */
static struct cursor find_section(const struct ready_to_run *code, uint32_t type,
				  struct code_range *range)
{
	struct cursor header = code->assembly.native_header;

	cursor_take(&header, 12); /* magic, version, flags */
	for (uint32_t count = cursor_u32(&header); count && !header.overrun; count--) {
		uint32_t found = cursor_u32(&header);

		range->address = cursor_u32(&header);
		range->size = cursor_u32(&header);
		if (found == type)
			return assembly_at(&code->assembly, range->address);
	}
	*range = (struct code_range){ 0 };
	return cursor_over(NULL, 0);
}

static void read_sections(struct ready_to_run *code)
{
	struct code_range range;
	struct cursor section = find_section(code, SECTION_BODIES, &range);

	code->bodies = cursor_split(&section, range.size);
	array_resize(&code->owners, cursor_left(&code->bodies) / sizeof(struct method_body));
	read_methods(code, find_section(code, SECTION_METHODS, &range));
	read_generic_methods(code, find_section(code, SECTION_GENERIC_METHODS, &range));
	code->maps = find_section(code, SECTION_DEBUG, &range);
	find_section(code, SECTION_CALL_THUNKS, &code->thunks);
	code->thunks.function = code->thunks.symbol = "[call thunks]";
	code->thunks.is_entry = true;

	/* Cold parts come last, and must not pass for handlers of the method before them. */
	section = find_section(code, SECTION_COLD_PARTS, &range);

	uint32_t cold = range.size ? cursor_u32(&section) : UINT32_MAX;

	for (uint32_t i = 1; i < code->owners.count && i < cold; i++)
		if (!code->owners.items[i].is_entry)
			code->owners.items[i] =
				(struct owner){ .method = code->owners.items[i - 1].method,
						.entry = code->owners.items[i - 1].entry };
}

static struct method_body body_at(const struct ready_to_run *code, uint32_t index)
{
	struct cursor bodies = code->bodies;
	struct method_body body;

	cursor_seek(&bodies, index * sizeof(body));
	cursor_copy(&bodies, &body, sizeof(body));
	return body;
}

static bool find_body(const struct ready_to_run *code, uint64_t address, uint32_t *index)
{
	uint32_t low = 0, high = code->owners.count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (body_at(code, middle).end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	*index = low;
	return address >= body_at(code, low).start && address < body_at(code, low).end;
}

static bool range_at(struct image *image, uint64_t address, struct code_range *range)
{
	struct ready_to_run *code = (struct ready_to_run *)image;
	uint32_t index;

	if (!find_body(code, address, &index)) {
		*range = code->thunks;
		return address - range->address < range->size;
	}

	struct method_body body = body_at(code, index);
	struct owner owner = code->owners.items[index];

	*range = (struct code_range){ .address = body.start,
				      .size = body.end - body.start,
				      .tier = "PreJIT",
				      .is_entry = owner.is_entry };
	if (owner.method) {
		g_autofree char *name = signature_method_name(&code->metadata, owner.method);

		range->function = range->symbol = keep_text(&code->names, name, strlen(name));
	}
	return true;
}

static bool address_of(struct image *image, const struct location *location, uint64_t *address)
{
	return assembly_address(&((struct ready_to_run *)image)->assembly, location->offset,
				address);
}

static bool location_of(struct image *image, uint64_t address, struct location *location)
{
	const struct assembly *assembly = &((struct ready_to_run *)image)->assembly;
	struct cursor place = assembly_at(assembly, address);

	if (!cursor_left(&place))
		return false;
	location->offset = place.at - assembly->file.start;
	location->version = 0;
	return true;
}

static const uint8_t *bytes(struct image *image, uint64_t address, uint64_t size)
{
	struct cursor place = assembly_at(&((struct ready_to_run *)image)->assembly, address);

	return cursor_take(&place, size);
}

static void read_lines(struct ready_to_run *code, uint32_t entry)
{
	il_map map = { 0 };

	if (code->lines_of_plus_one == entry + 1)
		return;
	code->lines_of_plus_one = entry + 1;
	code_lines_free(&code->lines);
	ready_to_run_map(code->maps, code->version, entry, &map);
	pdb_lines_fill(code->pdb, METHODS << 24 | code->owners.items[entry].method, &map,
		       &code->lines);
	if (!code->lines.ranges.count)
		code->image.reasons |= reason_bit(REASON_NO_JIT_LINES);
}

/* A method's map counts from its entry, through its handlers. */
static unsigned positions(struct image *image, uint64_t address,
			  struct position found[MOST_INLINE_DEPTH], uint64_t *end)
{
	struct ready_to_run *code = (struct ready_to_run *)image;
	uint32_t index;

	*end = code->pdb ? address + 1 : UINT64_MAX;
	if (!code->pdb || !find_body(code, address, &index) || !code->owners.items[index].method)
		return 0;
	*end = body_at(code, index).end;
	index = code->owners.items[index].entry;
	read_lines(code, index);
	return code_lines_find(&code->lines, body_at(code, index).start, address, found, end);
}

static void close_image(struct image *image)
{
	struct ready_to_run *code = (struct ready_to_run *)image;

	g_bytes_unref(code->file);
	array_free(&code->owners);
	pdb_lines_close(code->pdb);
	code_lines_free(&code->lines);
	pool_free(&code->names);
	g_free(code);
}

struct image *ready_to_run_open(GBytes *file, struct pdb_request request)
{
	static const struct image_ops ops = {
		.address_of = address_of,
		.location_of = location_of,
		.range_at = range_at,
		.bytes = bytes,
		.positions = positions,
		.close = close_image,
	};
	g_autofree struct ready_to_run *code = g_new0(struct ready_to_run, 1);

	if (!assembly_parse(&code->assembly, g_bytes_get_data(file, NULL),
			    g_bytes_get_size(file)) ||
	    !metadata_parse(&code->metadata, code->assembly.metadata))
		return NULL;

	struct cursor header = code->assembly.native_header;

	if (cursor_u32(&header) != READY_TO_RUN_MAGIC)
		return NULL;
	code->version = cursor_u16(&header);
	code->file = g_bytes_ref(file);
	pool_init(&code->names);
	read_sections(code);
	request.assembly = &code->assembly;
	if (assembly_pdb_identity(&code->assembly, &request.guid, &request.recorded_path))
		code->pdb = pdb_lines_open(&request, &code->names);
	code->image =
		(struct image){ .ops = &ops, .reasons = code->pdb ? 0 : reason_bit(REASON_NO_PDB) };
	return &g_steal_pointer(&code)->image;
}
