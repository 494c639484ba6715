#include "resolve/jit/jit_image.h"

#include "resolve/lack.h"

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

static struct jit_name name_from_trace(struct pool *strings, const struct managed_method *method)
{
	g_autofree char *type = nettrace_text(method->type);
	g_autofree char *name = nettrace_text(method->name);
	g_autofree char *signature = nettrace_text(method->signature);
	g_autofree char *function = managed_name(type, name, signature);

	return (struct jit_name){ DIALECT_DOTNET, keep_text(strings, function, strlen(function)),
				  nettrace_tier(method) };
}

static struct piece *piece_of(struct jit_image *jit, uint32_t row)
{
	struct pool *strings = &jit->lines.strings;

	if (jit->pieces[row])
		return jit->pieces[row];

	struct piece *piece = jit->pieces[row] = g_new0(struct piece, 1);
	const struct announcement *code = piece->code = &jit->catalogue.all.code.items[row];

	if (code->name_is_utf16) {
		piece->name = name_from_trace(strings, code->method);
		piece->symbol = piece->name.function;
	} else {
		piece->symbol = keep_text(strings, code->name.bytes, code->name.size);
		piece->name = jit_name_parse(strings, piece->symbol ?: "");
	}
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

static bool extent_at(struct image *image, uint64_t address, struct extent *extent)
{
	const struct piece *piece = piece_at(image, address);

	if (!piece)
		return false;
	*extent = (struct extent){ .address = address - untagged(address) + piece->code->address,
				   .size = piece->code->size,
				   .symbol = piece->name.function ? piece->symbol : NULL,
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
	/* CPython announces a serial number in the place of a trampoline's instructions. */
	const uint8_t *start =
		piece && piece->name.dialect != DIALECT_PYTHON ? piece->code->code : NULL;

	if (piece && !start && piece->has_tag && !piece->tag)
		start = catalogue_copied_code(&((struct jit_image *)image)->catalogue, piece->code);
	if (!start) {
		image->lacks |= piece ? lack_bit(LACK_JIT_CODE) : 0;
		return NULL;
	}

	struct cursor code = cursor_over(start, piece->code->size);

	cursor_seek(&code, untagged(address) - piece->code->address);
	return cursor_take(&code, size);
}

static void read_lines(struct jit_image *jit, struct piece *piece)
{
	const struct announcement *code = piece->code;

	piece->has_lines = true;
	if (code->method)
		lines_from_pdb(&piece->lines, &jit->lines, code->method);
	else if (code->frames.size)
		lines_from_frames(&piece->lines, &jit->lines, code);
	else if (piece->name.dialect == DIALECT_V8)
		lines_from_v8(&piece->lines, &jit->lines, code, &piece->name);
	else
		lines_from_jitdump(&piece->lines, code);
	if (!piece->lines.stretches.count)
		jit->image.lacks |= lack_bit(jit->lines.lacks_pdb ? LACK_PDB : LACK_JIT_LINES);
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
	v8_index_free(jit->lines.v8);
	g_clear_pointer(&jit->lines.pdbs, g_hash_table_unref);
	pool_free(&jit->lines.strings);
	catalogue_free(&jit->catalogue);
	g_free(jit);
}

struct jit_image *jit_image_new(void)
{
	static const struct image_ops ops = {
		.address_of = address_of,
		.location_of = location_of,
		.extent_at = extent_at,
		.bytes = bytes,
		.positions = positions,
		.close = close_image,
	};
	struct jit_image *jit = g_new(struct jit_image, 1);

	*jit = (struct jit_image){
		{ &ops, .tag_bits = ~(JIT_ADDRESS_LIMIT - 1) },
		.lines = { .all = &jit->catalogue.all, .trace = &jit->catalogue.trace, .root = -1 },
	};
	pool_init(&jit->lines.strings);
	return jit;
}

void jit_image_seal(struct jit_image *jit)
{
	catalogue_seal(&jit->catalogue);
	jit->pieces = g_new0(struct piece *, jit->catalogue.all.code.count);
}

const char *jit_image_assembly(struct jit_image *jit, uint32_t row)
{
	const struct piece *piece = piece_of(jit, row);
	const struct managed_module *module =
		piece->code->method ? nettrace_module(&jit->catalogue.trace, piece->code->method)
				    : NULL;
	g_autofree char *path = module ? nettrace_text(module->path)
				: piece->name.assembly
					? g_strconcat(piece->name.assembly, ".dll", NULL)
					: NULL;

	return path ? keep_text(&jit->lines.strings, path, strlen(path)) : NULL;
}

void jit_image_set_module(struct jit_image *jit, uint32_t row, uint32_t module)
{
	piece_of(jit, row)->module = module;
}
