#include "store/columns.h"

enum { WIDTH_MASK = 0x0f, HOLDS_STEPS = 0x10 };

/* Small steps in either direction become small numbers. */
static uint64_t fold_sign(uint64_t step)
{
	return step << 1 ^ -(step >> 63);
}

static uint64_t unfold_sign(uint64_t folded)
{
	return folded >> 1 ^ -(folded & 1);
}

static void put_varint(struct planes *planes, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		array_push(&planes->bytes, (uint8_t)(value | 0x80));
	array_push(&planes->bytes, (uint8_t)value);
}

/* Makes the values relative, to one another or to the least, and returns where they start from. */
static uint64_t make_relative(uint64_t *values, size_t count, bool differences)
{
	uint64_t base = values[0];

	if (differences) {
#pragma GCC unroll 4
		for (size_t i = count - 1; i > 0; i--)
			values[i] = fold_sign(values[i] - values[i - 1]);
		values[0] = 0;
		return base;
	}
	for (size_t i = 0; i < count; i++)
		base = MIN(base, values[i]);
	for (size_t i = 0; i < count; i++)
		values[i] -= base;
	return base;
}

static void encode_column(uint64_t *values, size_t count, bool differences, struct planes *planes)
{
	uint64_t base = make_relative(values, count, differences), used_bits = 0;

#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++)
		used_bits |= values[i];

	unsigned width = used_bits ? (71 - __builtin_clzll(used_bits)) / 8 : 0;

	array_push(&planes->bytes, width | (differences ? HOLDS_STEPS : 0));
	put_varint(planes, base);
	array_reserve(&planes->bytes, width * count);
	for (unsigned byte = 0; byte < width; byte++) {
		uint8_t *plane = planes->bytes.items + planes->bytes.count;

#pragma GCC unroll 4
		for (size_t i = 0; i < count; i++)
			plane[i] = values[i] >> 8 * byte;
		planes->bytes.count += count;
		array_push(&planes->ends, planes->bytes.count);
	}
}

/* Inlined for each size. Many columns never change, and finding that out is quick. */
static inline __attribute__((always_inline)) bool is_constant(const char *at, unsigned size,
							      size_t stride, size_t count)
{
	uint64_t first = field_load(at, size);

#pragma GCC unroll 8
	for (size_t i = 0; i < count; i++)
		if (field_load(at + i * stride, size) != first)
			return false;
	return true;
}

void columns_encode(const struct schema *schema, const void *rows, size_t count,
		    struct planes *planes)
{
	g_autofree uint64_t *values = g_new(uint64_t, count);

	planes->bytes.count = planes->ends.count = 0;
	for (unsigned n = 0; count && n < schema->field_count; n++) {
		const struct field field = schema->fields[n];
		const char *at = (const char *)rows + field.offset;
		bool constant =
			field.size == 4
				? is_constant(at, 4, schema->row_size, count)
				: field.size == 8 && is_constant(at, 8, schema->row_size, count);
		size_t distinct = constant ? 1 : count;

		for (size_t i = 0; i < distinct; i++, at += schema->row_size)
			values[i] = field_load(at, field.size);
		encode_column(values, distinct, field.differences, planes);
	}
}

/* Inlined for each width and field size, which keeps the loop free of tests. */
static inline __attribute__((always_inline)) void spread(const uint8_t *planes, unsigned width,
							 bool steps, uint64_t base, char *out,
							 unsigned size, size_t stride, size_t count)
{
	for (size_t i = 0; i < count; i++, out += stride) {
		uint64_t value = 0;

		for (unsigned byte = 0; byte < width; byte++)
			value |= (uint64_t)planes[byte * count + i] << 8 * byte;
		if (steps)
			base += unfold_sign(value);
		field_store(out, size, steps ? base : base + value);
	}
}

static bool decode_column(struct cursor *bytes, struct field field, char *rows, size_t stride,
			  size_t count)
{
	uint8_t form = cursor_u8(bytes), width = form & WIDTH_MASK;
	uint64_t base = cursor_varint(bytes);
	const uint8_t *planes = cursor_take_items(bytes, count, width);
	bool steps = form & HOLDS_STEPS;
	char *out = rows + field.offset;

	if (bytes->overrun || width > sizeof(uint64_t))
		return false;
	if (!width && !base)
		return true;
	if (width == 1 && field.size == 4)
		spread(planes, 1, steps, base, out, 4, stride, count);
	else if (width == 2 && field.size == 4)
		spread(planes, 2, steps, base, out, 4, stride, count);
	else
		spread(planes, width, steps, base, out, field.size, stride, count);
	return true;
}

bool columns_decode(const struct schema *schema, struct cursor bytes, void *rows, size_t count)
{
	memset(rows, 0, count * schema->row_size);
	for (unsigned n = 0; n < schema->field_count && cursor_left(&bytes); n++)
		if (!decode_column(&bytes, schema->fields[n], rows, schema->row_size, count))
			return false;
	return true;
}
