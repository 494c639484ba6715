/* Some bytes of a buffer that is kept elsewhere; smaller to store than a cursor. */
#pragma once

#include <glib.h>

#include "base/cursor.h"

struct span {
	const void *bytes;
	uint32_t size;
};

static inline struct span span_of(const struct cursor *cursor)
{
	return (struct span){ .bytes = cursor->at, .size = MIN(cursor_left(cursor), UINT32_MAX) };
}

static inline struct cursor span_cursor(struct span span)
{
	return cursor_over(span.bytes, span.size);
}

static inline bool span_begins(struct span span, const char *prefix)
{
	return span.size >= strlen(prefix) && !memcmp(span.bytes, prefix, strlen(prefix));
}
