#include "store/chunk.h"

/* Once for each size of field, which keeps the loops free of tests. */
#define INLINED inline __attribute__((always_inline))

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

struct gathered {
	uint64_t base, used_bits;
};

/* Makes the values relative, to one another or to the least. */
static INLINED struct gathered gather(const char *at, unsigned size, size_t stride, size_t count,
				      bool differences, uint64_t *values)
{
	uint64_t base = field_load(at, size), previous = base, used_bits = 0;

	if (differences) {
#pragma GCC unroll 4
		for (size_t i = 0; i < count; i++) {
			uint64_t value = field_load(at + i * stride, size);

			used_bits |= values[i] = fold_sign(value - previous);
			previous = value;
		}
		return (struct gathered){ .base = base, .used_bits = used_bits };
	}
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++) {
		values[i] = field_load(at + i * stride, size);
		base = MIN(base, values[i]);
	}
	for (size_t i = 0; i < count; i++)
		used_bits |= values[i] -= base;
	return (struct gathered){ .base = base, .used_bits = used_bits };
}

static void put_plane(uint8_t *restrict plane, const uint64_t *restrict values, unsigned byte,
		      size_t count)
{
	/* x86 keeps a value's bytes in this order, so no shift is needed. */
	const uint8_t *bytes = (const uint8_t *)values + byte;

#pragma GCC unroll 8
	for (size_t i = 0; i < count; i++)
		plane[i] = bytes[i * sizeof(*values)];
}

void columns_encode(const struct schema *schema, const void *rows, size_t count,
		    struct planes *planes)
{
	size_t stride = schema->row_size;

	planes->bytes.count = planes->ends.count = 0;
	/* Rows of one byte, such as code, are their own plane. */
	if (stride == 1 && count) {
		array_push(&planes->bytes, 1);
		put_varint(planes, 0);
		array_append(&planes->bytes, rows, count);
		return;
	}

	g_autofree uint64_t *values = g_new(uint64_t, count);

	for (unsigned n = 0; count && n < schema->field_count; n++) {
		const struct field field = schema->fields[n];
		const char *at = (const char *)rows + field.offset;
		struct gathered column =
			field.size == 4 ? gather(at, 4, stride, count, field.differences, values)
			: field.size == 8
				? gather(at, 8, stride, count, field.differences, values)
				: gather(at, field.size, stride, count, field.differences, values);
		unsigned width =
			column.used_bits ? (71 - __builtin_clzll(column.used_bits)) / 8 : 0;

		array_push(&planes->bytes, width | (field.differences ? HOLDS_STEPS : 0));
		put_varint(planes, column.base);
		array_reserve(&planes->bytes, width * count);
		for (unsigned byte = 0; byte < width; byte++) {
			put_plane(planes->bytes.items + planes->bytes.count, values, byte, count);
			planes->bytes.count += count;
			array_push(&planes->ends, planes->bytes.count);
		}
	}
}

static INLINED void spread(const uint8_t *planes, unsigned width, bool steps, uint64_t base,
			   char *out, unsigned size, size_t stride, size_t count)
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
	/* Without these special cases, a report on Python with stacks runs 17% more instructions.
	 */
	if (stride == 1 && width == 1 && !steps && !base)
		memcpy(out, planes, count);
	else if (width == 1 && field.size == 4)
		spread(planes, 1, steps, base, out, 4, stride, count);
	else if (width == 2 && field.size == 4)
		spread(planes, 2, steps, base, out, 4, stride, count);
	else if (width == 3 && field.size == 4)
		spread(planes, 3, steps, base, out, 4, stride, count);
	else if (width == 2 && field.size == 8)
		spread(planes, 2, steps, base, out, 8, stride, count);
	else if (width == 3 && field.size == 8)
		spread(planes, 3, steps, base, out, 8, stride, count);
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
