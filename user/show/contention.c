#include "show/contention.h"

#include "show/labels.h"
#include "show/text/format.h"
#include "show/text/grid.h"
#include "show/text/terminal.h"

enum { MOST_LINES_PRINTED = 3, MOST_USES_PRINTED = 12 };

static const struct {
	const char *name, *meaning;
} sharings[] = {
	[SHARING_UNKNOWN] = { NULL,
			      "The writer was not sampled; it may be another process, or a thread that moves." },
	[SHARING_FALSE] = { "false",
			    "False sharing: each thread keeps to its own bytes, so put them 64 bytes apart." },
	[SHARING_TRUE] = { "true",
			   "True sharing: the threads use the same bytes, so give each a copy, or write less often." },
};

static const char *text_of(const struct dictionary *dictionary, uint32_t value)
{
	return pool_text(&dictionary->strings, dictionary->values.items[value].text);
}

static void add_use(struct grid *grid, const struct dictionary *dictionary, struct labels *labels,
		    const struct line_use *use)
{
	const struct value *values = dictionary->values.items, *line = &values[use->line];

	grid_format(grid, STYLE_PLAIN, "%u", use->offset);
	grid_text(grid, STYLE_PLAIN, text_count(use->contended).text);
	grid_text(grid, STYLE_PLAIN, text_count(use->loads).text);
	grid_text(grid, STYLE_PLAIN, text_count(use->stores).text);
	grid_format(grid, STYLE_PLAIN, "%u",
		    (unsigned)dictionary->values.items[use->thread].number);
	grid_text(grid, STYLE_NAME, label_of(labels, &values[use->variable]) ?: "");
	grid_text(grid, STYLE_PLAIN, label_of(labels, &values[use->function]) ?: "");
	grid_format(grid, STYLE_PLAIN, line->number ? "%s:%u" : "?",
		    text_of(dictionary, line->owner), (unsigned)line->number);
}

static void print_line(const struct contended_line *line, uint64_t loads,
		       const struct dictionary *dictionary, bool full_names, FILE *out)
{
	static const char *const figures[] = { "byte", "contended", "loads", "stores", "tid" };
	g_autofree char *title = g_strdup_printf(
		"The cache line at %s is contended: %.1f%% of all sampled loads took it from another core. %s",
		text_of(dictionary, line->uses->cache_line),
		100.0 * line->contended / MAX(loads, 1), sharings[line->sharing].meaning);
	g_autoptr(labels_t) labels = labels_new(full_names, false);
	const struct line_use *end = line->uses + MIN(line->use_count, MOST_USES_PRINTED);
	const struct value *values = dictionary->values.items;
	struct grid *grid = grid_new();

	for (const struct line_use *use = line->uses; use < end; use++) {
		labels_add(labels, &values[use->variable],
			   (struct full_name){ text_of(dictionary, use->variable) });
		labels_add_value(labels, dictionary, &values[use->function]);
	}
	fputc('\n', out);
	terminal_print_wrapped(out, STYLE_WARM, title);
	for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
		grid_column(grid, figures[i], GRID_NUMBER);
	grid_column(grid, "variable", GRID_NAME);
	grid_column(grid, "function", GRID_NAME);
	grid_column(grid, "line", GRID_PATH);
	for (const struct line_use *use = line->uses; use < end; use++)
		add_use(grid, dictionary, labels, use);
	grid_print(grid, out);
	if (line->use_count > MOST_USES_PRINTED)
		terminal_printf(out, STYLE_PLAIN, "%u more uses; --format json lists all.",
				line->use_count - MOST_USES_PRINTED);
}

void contention_print(const struct contention *contention, const struct dictionary *dictionary,
		      bool full_names, FILE *out)
{
	for (uint32_t i = 0; contention && i < MIN(contention->lines.count, MOST_LINES_PRINTED);
	     i++)
		print_line(&contention->lines.items[i], contention->loads, dictionary, full_names,
			   out);
	if (contention && contention->lines.count > MOST_LINES_PRINTED)
		terminal_printf(out, STYLE_PLAIN,
				"%u more lines are contended; see `--by level,cacheline`.",
				contention->lines.count - MOST_LINES_PRINTED);
}

static json_t *json_name(const struct dictionary *dictionary, uint32_t value)
{
	return dictionary->values.items[value].known & VALUE_HAS_TEXT
		       ? json_text(text_of(dictionary, value))
		       : json_null();
}

static json_t *json_use(const struct dictionary *dictionary, const struct line_use *use)
{
	const struct value *line = &dictionary->values.items[use->line];

	return json_pack("{sisisosososo?sisisi}", "offset", use->offset, "tid",
			 (int)dictionary->values.items[use->thread].number, "variable",
			 json_name(dictionary, use->variable), "function",
			 json_name(dictionary, use->function), "file",
			 json_name(dictionary, line->owner), "line",
			 line->number ? json_integer(line->number) : NULL, "loads", use->loads,
			 "stores", use->stores, "contended", use->contended);
}

void contention_append_json(GString *out, const struct contention *contention,
			    const struct dictionary *dictionary)
{
	if (!contention || !contention->uses.count)
		return;

	g_autoptr(json_t) lines = json_array();

	for_each(line, &contention->lines) {
		json_t *uses = json_array();

		for (uint32_t i = 0; i < line->use_count; i++)
			json_array_append_new(uses, json_use(dictionary, &line->uses[i]));
		json_array_append_new(lines,
				      json_pack("{soss?siso}", "cacheline",
						json_name(dictionary, line->uses->cache_line),
						"sharing", sharings[line->sharing].name, "samples",
						line->contended, "uses", uses));
	}
	format_json(g_string_append(out, ", \"contended\": "), lines);
}
