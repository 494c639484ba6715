/*
 * The one way to read untrusted bytes. Reading past the end gives zeros and sets `overrun`, which
 * stays set, so a parser may read a whole record and check once. Values are little-endian.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *start, *at, *end;
	bool overrun;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
	const uint8_t *start = bytes ? bytes : (const void *)"";

	return (struct cursor){
		.start = start, .at = start, .end = start + size, .overrun = false
	};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->end - cursor->at;
}

static inline size_t cursor_offset(const struct cursor *cursor)
{
	return cursor->at - cursor->start;
}

/* The next `size` bytes, not aligned; NULL if there are fewer. */
static inline const void *cursor_take(struct cursor *cursor, uint64_t size)
{
	if (size > cursor_left(cursor)) {
		cursor->at = cursor->end;
		cursor->overrun = true;
		return NULL;
	}
	cursor->at += size;
	return cursor->at - size;
}

/* The same for `count` items, safe against overflow. */
static inline const void *cursor_take_items(struct cursor *cursor, uint64_t count, size_t size)
{
	uint64_t bytes;

	return cursor_take(cursor,
			   __builtin_mul_overflow(count, size, &bytes) ? UINT64_MAX : bytes);
}

static inline bool cursor_copy(struct cursor *cursor, void *out, size_t size)
{
	const void *bytes = cursor_take(cursor, size);

	if (bytes)
		memcpy(out, bytes, size);
	else
		memset(out, 0, size);
	return bytes;
}

/* A cursor over the next `size` bytes, which this one skips. */
static inline struct cursor cursor_split(struct cursor *cursor, uint64_t size)
{
	const void *bytes = cursor_take(cursor, size);
	struct cursor part = cursor_over(bytes, bytes ? size : 0);

	part.overrun = !bytes;
	return part;
}

static inline void cursor_seek(struct cursor *cursor, uint64_t offset)
{
	cursor->at = cursor->start;
	cursor_take(cursor, offset);
}

/* A string with its NUL; "" if it has none. */
static inline const char *cursor_string(struct cursor *cursor)
{
	const char *text =
		cursor_take(cursor, strnlen((const char *)cursor->at, cursor_left(cursor)) + 1);

	return text ? text : "";
}

#define CURSOR_READER(bits)                                                \
	static inline uint##bits##_t cursor_u##bits(struct cursor *cursor) \
	{                                                                  \
		uint##bits##_t value;                                      \
		cursor_copy(cursor, &value, sizeof(value));                \
		return value;                                              \
	}
CURSOR_READER(8)
CURSOR_READER(16)
CURSOR_READER(32)
CURSOR_READER(64)

/* Unsigned LEB128. */
static inline uint64_t cursor_varint(struct cursor *cursor)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = cursor_u8(cursor);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return value;
	}
	cursor->overrun = true;
	return 0;
}

/* Some bytes of a buffer that is kept elsewhere; smaller to store than a cursor. */
struct span {
	const void *bytes;
	uint32_t size;
};

static inline struct span span_of(const struct cursor *cursor)
{
	size_t left = cursor_left(cursor);

	return (struct span){ .bytes = cursor->at, .size = left < UINT32_MAX ? left : UINT32_MAX };
}

static inline struct cursor span_cursor(struct span span)
{
	return cursor_over(span.bytes, span.size);
}

static inline bool span_begins(struct span span, const char *prefix)
{
	return span.size >= strlen(prefix) && !memcmp(span.bytes, prefix, strlen(prefix));
}
