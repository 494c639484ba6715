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

void ready_to_run_map(struct cursor section, unsigned version, uint32_t body, il_map *map)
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
