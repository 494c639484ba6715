#include "resolve/jit/jit_image.h"

enum { TAG_SHIFT = 48, MOST_TAGS = 0x7fff };

struct piece {
	const struct announcement *code;
	struct jit_name name;
	const char *symbol;
	uint32_t module;
	bool has_tag, has_lines;
	uint64_t tag; /* in place; 0 if its addresses are its own */
	struct code_lines lines;
};

static uint64_t untagged(uint64_t address)
{
	return address % JIT_ADDRESS_LIMIT;
}

static struct piece *piece_of(struct jit_image *jit, uint32_t row)
{
	struct pool *strings = &jit->lines.strings;

	if (jit->pieces[row])
		return jit->pieces[row];

	struct piece *piece = jit->pieces[row] = g_new0(struct piece, 1);
	const struct announcement *code = piece->code = &jit->catalogue.all.code.items[row];

	if (!code->name_is_utf16) {
		piece->symbol = keep_text(strings, code->name.bytes, code->name.size);
		piece->name = jit_name_parse(strings, piece->symbol ?: "");
	}
	if (code->method)
		dotnet_name_method(&jit->lines, code, &piece->name);
	return piece;
}

/* NULL once the tags have run out. */
static struct piece *tagged_piece(struct jit_image *jit, uint32_t row)
{
	struct piece *piece = piece_of(jit, row);

	if (!piece->has_tag && catalogue_is_contested(&jit->catalogue, row)) {
		if (jit->tagged.count == MOST_TAGS)
			return NULL;
		array_push(&jit->tagged, row);
		piece->tag = (uint64_t)jit->tagged.count << TAG_SHIFT;
	}
	piece->has_tag = true;
	return piece;
}

/* The tag's piece if that reaches so far; else the newest at the address. */
static bool row_at(struct jit_image *jit, uint64_t address, uint32_t *row)
{
	uint64_t tag = address >> TAG_SHIFT;

	if (tag > jit->tagged.count)
		return false;
	if (tag) {
		*row = jit->tagged.items[tag - 1];

		const struct announcement *code = &jit->catalogue.all.code.items[*row];

		if (untagged(address) - code->address < code->size)
			return true;
	}

	struct tenants tenants = catalogue_tenants(&jit->catalogue, untagged(address));

	if (tenants.count)
		*row = tenants.rows[tenants.count - 1];
	return tenants.count;
}

static struct piece *piece_at(struct image *image, uint64_t address)
{
	uint32_t row;

	return row_at((struct jit_image *)image, address, &row)
		       ? piece_of((struct jit_image *)image, row)
		       : NULL;
}

static bool address_of(struct image *image, const struct location *location, uint64_t *address)
{
	struct jit_image *jit = (struct jit_image *)image;
	struct tenants tenants = catalogue_tenants(&jit->catalogue, location->offset);
	const struct piece *piece =
		location->version < tenants.count
			? tagged_piece(jit, tenants.rows[tenants.count - 1 - location->version])
			: NULL;

	if (piece)
		*address = piece->tag | location->offset;
	return piece;
}

static bool location_of(struct image *image, uint64_t address, struct location *location)
{
	struct jit_image *jit = (struct jit_image *)image;
	uint32_t row;

	if (!row_at(jit, address, &row))
		return false;

	struct tenants tenants = catalogue_tenants(&jit->catalogue, untagged(address));

	location->offset = untagged(address);
	for (location->version = 0; location->version < tenants.count; location->version++)
		if (tenants.rows[tenants.count - 1 - location->version] == row)
			return true;
	return false;
}

static bool range_at(struct image *image, uint64_t address, struct code_range *range)
{
	const struct piece *piece = piece_at(image, address);

	if (!piece)
		return false;
	*range = (struct code_range){ .address = address - untagged(address) + piece->code->address,
				      .size = piece->code->size,
				      .symbol = piece->name.function
							? piece->symbol ?: piece->name.function
							: NULL,
				      .tier = piece->name.tier,
				      .is_entry = true,
				      .function = piece->name.function,
				      .declared_file = piece->name.file,
				      .declared_line = piece->name.line,
				      .module = piece->module };
	return true;
}

static const uint8_t *bytes(struct image *image, uint64_t address, uint64_t size)
{
	const struct piece *piece = piece_at(image, address);
	const uint8_t *start = piece && !runtime_namers[piece->name.runtime]->has_no_code
				       ? piece->code->code
				       : NULL;

	if (piece && !start && piece->has_tag && !piece->tag)
		start = catalogue_copied_code(&((struct jit_image *)image)->catalogue, piece->code);
	if (!start) {
		image->reasons |= piece ? reason_bit(REASON_NO_JIT_CODE) : 0;
		return NULL;
	}

	struct cursor code = cursor_over(start, piece->code->size);

	cursor_seek(&code, untagged(address) - piece->code->address);
	return cursor_take(&code, size);
}

static void read_lines(struct jit_image *jit, struct piece *piece)
{
	const struct runtime_namer *namer = runtime_namers[piece->name.runtime];

	piece->has_lines = true;
	if (namer->read_lines)
		namer->read_lines(&piece->lines, &jit->lines, piece->code, &piece->name);
	else
		lines_from_jitdump(&piece->lines, &jit->lines, piece->code);
	if (!piece->lines.ranges.count)
		jit->image.reasons |= reason_bit(jit->lines.no_lines);
}

static unsigned positions(struct image *image, uint64_t address,
			  struct position found[MOST_INLINE_DEPTH], uint64_t *end)
{
	struct piece *piece = piece_at(image, address);

	*end = address + 1;
	if (!piece)
		return 0;
	if (!piece->has_lines)
		read_lines((struct jit_image *)image, piece);

	uint64_t start = address - untagged(address) + piece->code->address;

	*end = start + piece->code->size;

	unsigned depth = code_lines_find(&piece->lines, start, address, found, end);

	if (depth || !piece->name.file)
		return depth;
	found[0] = (struct position){ .file = piece->name.file };
	return 1;
}

static void close_image(struct image *image)
{
	struct jit_image *jit = (struct jit_image *)image;

	for (uint32_t row = 0; jit->pieces && row < jit->catalogue.all.code.count; row++) {
		if (jit->pieces[row])
			code_lines_free(&jit->pieces[row]->lines);
		g_free(jit->pieces[row]);
	}
	g_free(jit->pieces);
	array_free(&jit->tagged);
	for_each_runtime(id)
		if (jit->lines.states[id])
			runtime_namers[id]->free_state(jit->lines.states[id]);
	pool_free(&jit->lines.strings);
	catalogue_free(&jit->catalogue);
	g_free(jit);
}

struct jit_image *jit_image_new(void)
{
	static const struct image_ops ops = {
		.address_of = address_of,
		.location_of = location_of,
		.range_at = range_at,
		.bytes = bytes,
		.positions = positions,
		.close = close_image,
	};
	struct jit_image *jit = g_new(struct jit_image, 1);

	*jit = (struct jit_image){
		.image = { .ops = &ops, .tag_bits = ~(JIT_ADDRESS_LIMIT - 1) },
		.lines = { .all = &jit->catalogue.all,
			   .trace = &jit->catalogue.trace,
			   .root = -1,
			   .no_lines = REASON_NO_JIT_LINES },
	};
	pool_init(&jit->lines.strings);
	return jit;
}

void jit_image_seal(struct jit_image *jit)
{
	catalogue_seal(&jit->catalogue);
	jit->pieces = g_new0(struct piece *, jit->catalogue.all.code.count);
}

const char *jit_image_module_path(struct jit_image *jit, uint32_t row)
{
	return piece_of(jit, row)->name.module;
}

void jit_image_set_module(struct jit_image *jit, uint32_t row, uint32_t module)
{
	piece_of(jit, row)->module = module;
}
