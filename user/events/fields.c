#include "events/fields.h"

#include <linux/perf_event.h>
#include <string.h>

#include "base/text.h"
#include "system/file.h"

/* In the form of the kernel's format files. The driver works where those are missing. */
static const struct {
	enum design designs;
	const char *names[4];
	const char *format;
} core_fields[] = {
	{ ANY_INTEL, { "event" }, "config:0-7" },
	{ ANY_AMD, { "event" }, "config:0-7,32-35" },
	{ ANY_INTEL, { "umask" }, "config:8-15,40-47" },
	{ ANY_AMD, { "umask" }, "config:8-15" },
	{ ~0, { "edge", "e", "edge_detect" }, "config:18" },
	{ ~0, { "inv", "i", "invert" }, "config:23" },
	{ ~0, { "cmask", "c" }, "config:24-31" },
	{ ANY_INTEL, { "any", "t", "amt" }, "config:21" },
	{ ANY_INTEL, { "in_tx", "intx" }, "config:32" },
	{ ANY_INTEL, { "in_tx_cp", "intxcp" }, "config:33" },
	{ ANY_INTEL, { "eq" }, "config:36" },
	{ ANY_INTEL, { "ldlat" }, "config1:0-15" },
	{ ANY_INTEL, { "frontend" }, "config1:0-23" },
	{ ANY_INTEL, { "offcore_rsp", "ocr_msr_val" }, "config1:0-63" },
};

static char *format_of(const struct event *event, const char *field)
{
	if (!strcmp(field, "config") || !strcmp(field, "config1"))
		return g_strconcat(field, ":0-63", NULL);
	if (event->pmu)
		return *field && *field != '.' && !strchr(field, '/')
			       ? file_text(PMU_DIRECTORY "/%s/format/%s", event->pmu, field)
			       : NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(core_fields); i++)
		if (core_fields[i].designs & processor_here()->types[0].design &&
		    g_strv_contains(core_fields[i].names, field))
			return g_strdup(core_fields[i].format);
	return NULL;
}

bool field_exists(const struct event *event, const char *field)
{
	g_autofree char *format = format_of(event, field);

	return format;
}

/* Spreads the value over ranges such as "0-7,32-35". False if it is too large for them. */
static bool deposit(uint64_t *word, const char *ranges, uint64_t value)
{
	for (char *end = NULL; g_ascii_isdigit(*ranges); ranges = end + (*end == ',')) {
		uint64_t first = g_ascii_strtoull(ranges, &end, 10);
		uint64_t last = *end == '-' ? g_ascii_strtoull(end + 1, &end, 10) : first;

		for (uint64_t bit = first; bit <= MIN(last, 63); bit++, value >>= 1)
			*word = (*word & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
	}
	return !value;
}

static bool set_on(struct event *event, unsigned core_type, const char *field, uint64_t value)
{
	g_autofree char *format = format_of(event, field);
	struct encoding *encoding = &event->on[core_type];

	if (format && g_str_has_prefix(format, "config1:"))
		return deposit(event->pmu ? &event->perf_config1 : &encoding->extra,
			       format + strlen("config1:"), value);
	return format && g_str_has_prefix(format, "config:") &&
	       deposit(event->pmu ? &event->perf_config : &encoding->code,
		       format + strlen("config:"), value);
}

bool field_set(struct event *event, const char *field, uint64_t value, GError **error)
{
	bool generic = !event->pmu && event->perf_type != PERF_TYPE_RAW;

	for (unsigned i = 0; i < processor_here()->type_count; i++) {
		if (event_is_lacking(event, i))
			continue;
		if (generic && !event->on[i].code)
			return fail_usage(
				error, "it has no field %s; name one of the processor's own events",
				field);
		if (!set_on(event, i, field, value))
			return fail_usage(error, "%#" G_GINT64_MODIFIER "x does not fit in %s",
					  value, field);
		event->on[i].code &= ~SELECT_CONTROL_BITS;
	}
	if (generic)
		event->perf_type = PERF_TYPE_RAW;
	return true;
}

bool fields_set_from_list(struct event *event, unsigned core_type, const char *list)
{
	g_auto(GStrv) terms = text_split_list(list);

	for (char **term = terms; *term; term++) {
		g_auto(GStrv) sides = g_strsplit(*term, "=", 2);
		uint64_t value = 1;

		if ((sides[1] && !text_to_number(sides[1], "", 0, UINT64_MAX, &value, NULL)) ||
		    !set_on(event, core_type, sides[0], value))
			return false;
	}
	return true;
}
