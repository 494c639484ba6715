#include "resolve/jit/jit_image.h"

enum { TAG_SHIFT = 48, MOST_TAGS = 0x7fff };

static uint64_t untagged(uint64_t address)
{
	return address % JIT_ADDRESS_LIMIT;
}

struct jit_body *jit_image_body(struct jit_image *jit, uint32_t row)
{
	struct pool *strings = &jit->lines.strings;

	if (jit->bodies[row])
		return jit->bodies[row];

	struct jit_body *body = jit->bodies[row] = g_new0(struct jit_body, 1);
	const struct announcement *code = body->code = &jit->catalogue.all.code.items[row];

	if (!code->name_is_utf16) {
		body->symbol = keep_text(strings, code->name.bytes, code->name.size);
		body->name = jit_name_parse(strings, body->symbol ?: "");
	}
	if (code->method)
		dotnet_name_method(&jit->lines, code, &body->name);
	return body;
}

/* NULL once the tags have run out. */
static struct jit_body *tagged_body(struct jit_image *jit, uint32_t row)
{
	struct jit_body *body = jit_image_body(jit, row);

	if (!body->has_tag && catalogue_is_reused(&jit->catalogue, row)) {
		if (jit->tagged.count == MOST_TAGS)
			return NULL;
		array_push(&jit->tagged, row);
		body->tag = (uint64_t)jit->tagged.count << TAG_SHIFT;
	}
	body->has_tag = true;
	return body;
}

/* The tag's body if that reaches so far; else the newest at the address, if any. */
static struct jit_body *body_at(struct image *image, uint64_t address)
{
	struct jit_image *jit = (struct jit_image *)image;
	uint64_t tag = address >> TAG_SHIFT;

	if (tag > jit->tagged.count)
		return NULL;

	struct jit_body *body = tag ? jit->bodies[jit->tagged.items[tag - 1]] : NULL;

	if (body && untagged(address) - body->code->address < body->code->size)
		return body;

	struct versions versions = catalogue_versions(&jit->catalogue, untagged(address));

	return versions.count ? jit_image_body(jit, versions.rows[versions.count - 1]) : NULL;
}

static bool address_of(struct image *image, const struct location *location, uint64_t *address)
{
	struct jit_image *jit = (struct jit_image *)image;
	struct versions versions = catalogue_versions(&jit->catalogue, location->offset);
	const struct jit_body *body =
		location->version < versions.count
			? tagged_body(jit, versions.rows[versions.count - 1 - location->version])
			: NULL;

	if (body)
		*address = body->tag | location->offset;
	return body;
}

static bool location_of(struct image *image, uint64_t address, struct location *location)
{
	struct jit_image *jit = (struct jit_image *)image;
	const struct jit_body *body = body_at(image, address);

	if (!body)
		return false;

	struct versions versions = catalogue_versions(&jit->catalogue, untagged(address));

	location->offset = untagged(address);
	for (location->version = 0; location->version < versions.count; location->version++)
		if (jit->bodies[versions.rows[versions.count - 1 - location->version]] == body)
			return true;
	return false;
}

static bool range_at(struct image *image, uint64_t address, struct code_range *range)
{
	const struct jit_body *body = body_at(image, address);

	if (!body)
		return false;
	*range = (struct code_range){ .address = address - untagged(address) + body->code->address,
				      .size = body->code->size,
				      .symbol = body->name.function
							? body->symbol ?: body->name.function
							: NULL,
				      .tier = body->name.tier,
				      .is_entry = true,
				      .function = body->name.function,
				      .declared_file = body->name.file,
				      .declared_line = body->name.line,
				      .module = body->module };
	return true;
}

static const uint8_t *bytes(struct image *image, uint64_t address, uint64_t size)
{
	const struct jit_body *body = body_at(image, address);
	const uint8_t *start =
		body && !runtime_namers[body->name.runtime]->has_no_code ? body->code->code : NULL;

	if (body && !start && body->has_tag && !body->tag)
		start = catalogue_copied_code(&((struct jit_image *)image)->catalogue, body->code);
	if (!start) {
		image->reasons |= body ? reason_bit(REASON_NO_JIT_CODE) : 0;
		return NULL;
	}

	struct cursor code = cursor_over(start, body->code->size);

	cursor_seek(&code, untagged(address) - body->code->address);
	return cursor_take(&code, size);
}

static void read_lines(struct jit_image *jit, struct jit_body *body)
{
	const struct runtime_namer *namer = runtime_namers[body->name.runtime];

	body->has_lines = true;
	if (namer->read_lines)
		namer->read_lines(&body->lines, &jit->lines, body->code, &body->name);
	else
		lines_from_jitdump(&body->lines, &jit->lines, body->code);
	if (!body->lines.ranges.count)
		jit->image.reasons |= reason_bit(jit->lines.no_lines);
}

static unsigned positions(struct image *image, uint64_t address,
			  struct position found[MOST_INLINE_DEPTH], uint64_t *end)
{
	struct jit_body *body = body_at(image, address);

	*end = address + 1;
	if (!body)
		return 0;
	if (!body->has_lines)
		read_lines((struct jit_image *)image, body);

	uint64_t start = address - untagged(address) + body->code->address;

	*end = start + body->code->size;

	unsigned depth = code_lines_find(&body->lines, start, address, found, end);

	if (depth || !body->name.file)
		return depth;
	found[0] = (struct position){ .file = body->name.file };
	return 1;
}

static void close_image(struct image *image)
{
	struct jit_image *jit = (struct jit_image *)image;

	for (uint32_t row = 0; jit->bodies && row < jit->catalogue.all.code.count; row++) {
		if (jit->bodies[row])
			code_lines_free(&jit->bodies[row]->lines);
		g_free(jit->bodies[row]);
	}
	g_free(jit->bodies);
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
	jit->bodies = g_new0(struct jit_body *, jit->catalogue.all.code.count);
}
