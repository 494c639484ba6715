// SPDX-License-Identifier: MIT
/* The library's own copies: a sanitizer replaces libc's, and must not see this library's memory. */
#include <string.h>

#include "preload/heap/library.h"

/* The compiler may add calls of some of them after it has dropped what is unused. */
#define PRIVATE __attribute__((visibility("hidden"), used))

PRIVATE void *memcpy(void *to, const void *from, size_t size)
{
	void *at = to;

	__asm__ volatile("rep movsb" : "+D"(at), "+S"(from), "+c"(size) : : "memory");
	return to;
}

PRIVATE void *memset(void *to, int byte, size_t size)
{
	void *at = to;

	__asm__ volatile("rep stosb" : "+D"(at), "+c"(size) : "a"(byte) : "memory");
	return to;
}

size_t text_span(const char *text, char end)
{
	size_t length = 0;

	while (text[length] && text[length] != end)
		length++;
	return length;
}

const char *text_after(const char *text, const char *prefix)
{
	while (*prefix && *text == *prefix)
		text++, prefix++;
	return *prefix ? NULL : text;
}

bool text_equals(const char *one, const char *other)
{
	const char *rest = text_after(one, other);

	return rest && !*rest;
}

char *text_put(char *to, const char *text)
{
	while ((*to = *text++))
		to++;
	return to;
}

const char *text_file_name(const char *path)
{
	const char *name = path;

	while (*path)
		if (*path++ == '/')
			name = path;
	return name;
}

uint64_t text_number(const char **text, unsigned base)
{
	for (uint64_t number = 0;; ++*text) {
		unsigned digit = **text >= 'a' ? **text - 'a' + 10 : **text - '0';

		if (digit >= base)
			return number;
		number = number * base + digit;
	}
}
