/*
 * Intel's and AMD's own names, from the tables that tables/generate writes. Tabs part a line's
 * cells.
 *   @PATTERN  MODEL  RELEASE    the first that fits the processor gives its model
 *   [ MODEL MODEL/PMU ... ]     the cores that have the events below
 *   NAME  CODE  COUNTERS  REGISTERS=VALUE  PEBS  SUMMARY
 */
#include <libdeflate.h>
#include <string.h>

#include "base/embed.h"
#include "events/catalogue.h"

enum { CODE, COUNTERS, EXTRA, PEBS, SUMMARY, CELLS };

extern const struct embedded embedded_event_tables;

/* For each type of core, the rest of each name's line. */
static GHashTable *rows[MOST_CORE_TYPES];

static char *unpack(void)
{
	const struct embedded *packed = &embedded_event_tables;
	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
	uint32_t size; /* with which a gzip file ends */

	memcpy(&size, packed->bytes + packed->size - sizeof(size), sizeof(size));

	char *text = g_malloc0(size + 1);

	if (inflater)
		libdeflate_gzip_decompress(inflater, packed->bytes, packed->size, text, size, NULL);
	libdeflate_free_decompressor(inflater);
	return text;
}

static char *model_here(const char *text)
{
	for (const char *line = text; (line = strstr(line, "\n@"));) {
		line += strlen("\n@");

		g_autofree char *pattern = g_strndup(line, strcspn(line, "\t"));
		const char *model = line + strlen(pattern) + 1;

		if (processor_matches(pattern))
			return g_strndup(model, strcspn(model, "\t"));
	}
	return NULL;
}

/* How a heading names a core: with its PMU on a hybrid model. */
static bool names_core(const char *headings, const char *model, const char *pmu)
{
	g_autofree char *word = g_strdup_printf(" %s%s%s ", model, pmu ? "/" : "", pmu ?: "");

	return strstr(headings, word);
}

static void load(void)
{
	static char *text; /* which `rows` points into */
	const struct processor *processor = processor_here();

	if (text)
		return;
	text = unpack();

	g_autofree char *model = model_here(text);
	bool wanted[MOST_CORE_TYPES] = { false };

	for (unsigned i = 0; i < MOST_CORE_TYPES; i++)
		rows[i] = g_hash_table_new(g_str_hash, g_str_equal);
	for (char *rest = model ? text : NULL, *line; (line = strsep(&rest, "\n"));) {
		const char *name = g_ascii_islower(*line) ? strsep(&line, "\t") : NULL;

		for (unsigned i = 0; i < processor->type_count; i++)
			if (name && wanted[i])
				g_hash_table_insert(rows[i], (char *)name, line);
			else if (!name && *line == '[')
				wanted[i] =
					names_core(line, model, NULL) ||
					names_core(line, model, core_unit(&processor->types[i]));
	}
}

bool shipped_knows_processor(void)
{
	load();
	return g_hash_table_size(rows[0]);
}

bool event_catalogue_assume(struct event_catalogue *catalogue, const char *id, GError **error)
{
	g_autofree char *text = unpack();
	g_autofree char *model = processor_assume(id, 1) ? model_here(text) : NULL;

	if (!model)
		return fail_usage(
			error,
			"there is no table for the processor '%s'; give its vendor, its family in decimal and its model in hexadecimal, as in GenuineIntel-6-8F or AuthenticAMD-25-11",
			id);
	catalogue->elsewhere = true;
	return processor_assume(id, 1 + names_core(text, model, "cpu_atom") +
					    names_core(text, model, "cpu_lowpower"));
}

static struct encoding encode(const char *row)
{
	g_auto(GStrv) cells = g_strsplit(row, "\t", CELLS);
	const char *value = strchr(cells[EXTRA], '=');
	struct encoding encoding =
		encoding_as_listed(g_ascii_strtoull(cells[CODE], NULL, 16), cells[COUNTERS],
				   cells[EXTRA], value ? g_ascii_strtoull(value + 1, NULL, 16) : 0);

	encoding.pebs = !strcmp(cells[PEBS], "yes")  ? PEBS_PRESENT
			: !strcmp(cells[PEBS], "no") ? PEBS_ABSENT
						     : PEBS_UNSAID;
	return encoding;
}

static bool find(const struct event_catalogue *catalogue, const char *name, struct event *event)
{
	g_autofree char *dotted = g_strdelimit(g_strdup(name), ":", '.');
	bool found = false;

	load();
	for (unsigned i = 0; i < MOST_CORE_TYPES; i++) {
		const char *row = g_hash_table_lookup(rows[i], dotted);

		if (row)
			event->on[i] = encode(row);
		found |= row != NULL;
	}
	return found;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct catalogue_entry *)a)->name,
		      ((const struct catalogue_entry *)b)->name);
}

static void list(const struct event_catalogue *catalogue, entry_list *entries)
{
	GHashTableIter each;
	void *name, *row;

	load();
	for (unsigned i = 0; i < MOST_CORE_TYPES; i++)
		for (g_hash_table_iter_init(&each, rows[i]);
		     g_hash_table_iter_next(&each, &name, &row);) {
			g_auto(GStrv) cells = g_strsplit(row, "\t", CELLS);

			entry_list_add(entries, name, cells[SUMMARY]);
		}
	if (entries->count)
		qsort(entries->items, entries->count, sizeof(*entries->items), by_name);
}

const struct event_table shipped_events = { .origin = "vendor's list", .find = find, .list = list };
