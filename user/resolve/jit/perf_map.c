#include "resolve/jit/announcement.h"

enum { WRITE_BUFFER_BYTES = 4096 };

static int peek(const struct cursor *line)
{
	return cursor_left(line) ? *line->at : 0;
}

static bool skip_blanks(struct cursor *line)
{
	const uint8_t *start = line->at;

	while (peek(line) == ' ' || peek(line) == '\t')
		cursor_u8(line);
	return line->at > start;
}

/* A hexadecimal number, with or without 0x, and the blanks that must follow it. */
static bool read_field(struct cursor *line, uint64_t *value)
{
	unsigned digits = 0;

	if (span_begins(span_of(line), "0x") || span_begins(span_of(line), "0X"))
		cursor_take(line, 2);
	for (*value = 0; g_ascii_isxdigit(peek(line)); digits++)
		*value = *value << 4 | g_ascii_xdigit_value(cursor_u8(line));
	return digits && digits <= 16 && skip_blanks(line);
}

void perf_map_parse(struct announcements *all, const void *bytes, size_t size, uint64_t time)
{
	struct cursor file = cursor_over(bytes, size);

	while (cursor_left(&file)) {
		const uint8_t *end = memchr(file.at, '\n', cursor_left(&file));

		/* Its writer has more in a buffer, and half a name is a wrong name. */
		if (!end && size % WRITE_BUFFER_BYTES == 0)
			break;

		struct cursor line = cursor_split(&file, (end ? end + 1 : file.end) - file.at);
		struct announcement code = { .time = time };
		uint64_t code_size;

		while (cursor_left(&line) && g_ascii_isspace(line.end[-1]))
			line.end--;
		skip_blanks(&line);
		if (!read_field(&line, &code.address) || !read_field(&line, &code_size))
			continue;
		code.name = span_of(&line);
		announce(all, code, code_size);
	}
}
