#include "resolve/dotnet/native_format.h"

enum { ARRAY_BLOCK = 16 };

/* The count of low bits that are set says how many more bytes there are. */
int64_t native_number(struct cursor *cursor, bool is_signed)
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

uint32_t native_offset(struct cursor table, unsigned scale, uint64_t index)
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

bool native_array_find(struct cursor array, uint32_t index, struct cursor *element)
{
	uint32_t header = native_number(&array, false);

	*element = cursor_split(&array, cursor_left(&array));
	cursor_seek(element, native_offset(*element, header & 3, index / ARRAY_BLOCK));
	return index < header >> 2 && find_in_block(element, index % ARRAY_BLOCK);
}
