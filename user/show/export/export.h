/* Recordings in the formats of other tools. */
#pragma once

#include <stdio.h>

#include "profile/stacks.h"

struct export_request {
	const struct profile *profile;
	bool weights; /* folded stacks: the first event's weight, rather than samples */
};

typedef bool exporter(const struct export_request *request, FILE *out, GError **error);

exporter export_folded, export_callgrind, export_pprof, export_firefox, export_perf_script;

/* Each function's name on one printable line; a nameless one goes by its module. */
GPtrArray *export_function_names(const struct stacks *stacks);

/* Quicker than printf, which matters once for every sample. */
static inline void put_number(GString *out, uint64_t number, unsigned least_digits)
{
	char digits[20], *at = digits + sizeof(digits);

	do
		*--at = '0' + number % 10;
	while ((number /= 10) || digits + sizeof(digits) - at < least_digits);
	g_string_append_len(out, at, digits + sizeof(digits) - at);
}

/* Writes and empties the text, if there is enough of it or `all` is set. */
static inline void drain_text(GString *text, FILE *out, bool all)
{
	if (all || text->len >= 1 << 16) {
		fwrite(text->str, 1, text->len, out);
		g_string_truncate(text, 0);
	}
}
