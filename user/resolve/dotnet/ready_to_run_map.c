#include "resolve/dotnet/ready_to_run_map.h"

#include "resolve/dotnet/native_format.h"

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
static struct cursor find_map(struct cursor section, unsigned version, uint32_t stretch)
{
	struct bits head = { 0 };

	if (!native_array_find(section, stretch, &head.bytes))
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

void ready_to_run_map(struct cursor section, unsigned version, uint32_t stretch, il_map *map)
{
	if (version > NEWEST_VERSION)
		return;

	struct bits bits = { find_map(section, version, stretch) };
	uint32_t count = take_number(&bits);

	if (version < PACKED_VERSION)
		read_numbers(&bits, count, map);
	else
		read_packed(&bits, count, version < ASYNC_VERSION ? 2 : 3, map);
}
