/* Recordings in the formats of other tools. */
#pragma once

#include "profile/stacks.h"
#include "show/text/format.h"

struct export_request {
	const struct profile *profile;
	bool weights; /* folded stacks: the first event's weight, rather than samples */
	bool short_names; /* folded stacks and Firefox */
};

typedef bool exporter(const struct export_request *request, FILE *out, GError **error);

exporter export_folded, export_callgrind, export_pprof, export_firefox, export_perf_script;

/* With printf, the Firefox export of gcc and Python takes 90% more instructions. */
static inline void put_number(GString *out, uint64_t number, unsigned least_digits)
{
	char digits[20], *at = digits + sizeof(digits);

	do
		*--at = '0' + number % 10;
	while ((number /= 10) || digits + sizeof(digits) - at < least_digits);
	g_string_append_len(out, at, digits + sizeof(digits) - at);
}
