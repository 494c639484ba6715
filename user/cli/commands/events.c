#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "base/json.h"
#include "cli/command.h"
#include "events/constraints.h"
#include "events/preset.h"
#include "show/text/format.h"
#include "show/text/grid.h"
#include "show/text/terminal.h"

/* So few matches are explained in full. */
enum { MOST_EXPLAINED = 3 };

static bool matches(const struct catalogue_entry *entry, char **patterns)
{
	g_autofree char *summary = g_ascii_strdown(entry->summary, -1);

	for (char **pattern = patterns; *pattern; pattern++)
		if (strpbrk(*pattern, "*?")
			    ? text_matches(*pattern, entry->name)
			    : strstr(entry->name, *pattern) || strstr(summary, *pattern))
			return true;
	return !*patterns;
}

static char *describe_counters(uint64_t counters)
{
	GString *text = g_string_new(NULL);

	if ((counters & 0xffff) == 0xffff)
		g_string_append(text, ", any general counter");
	for (unsigned n = 0; n < SEP_COUNTER_IBS; n++) {
		if (!(counters & COUNTER(n)) ||
		    (n < SEP_COUNTER_FIXED(0) && (n > 15 || (counters & 0xffff) == 0xffff)))
			continue;
		if (n >= SEP_COUNTER_METRIC(0))
			g_string_append(text, ", the topdown register");
		else if (n >= SEP_COUNTER_FIXED(0))
			g_string_append_printf(text, ", fixed counter %u",
					       n - SEP_COUNTER_FIXED(0));
		else
			g_string_append_printf(text, text->len ? ", %u" : ", counter %u", n);
	}
	return g_string_free(g_string_erase(text, 0, MIN(text->len, 2)), FALSE);
}

static json_t *describe_encoding(const struct event *event, unsigned core_type)
{
	const struct core_type *type = &processor_here()->types[core_type];
	const struct encoding *encoding = &event->on[core_type];
	json_t *data = json_pack("{ss?sb}", "core", type->name, "lacking",
				 event_is_lacking(event, core_type));
	g_autofree char *counters = describe_counters(counters_for(type->design, encoding));

	if (encoding->code && !event_is_lacking(event, core_type))
		json_object_update_new(data,
				       json_pack("{sososs}", "code",
						 json_sprintf("%#" PRIx64, encoding->code), "extra",
						 json_sprintf("%#" PRIx64, encoding->extra),
						 "counters", counters));
	return data;
}

static json_t *describe(struct event_catalogue *catalogue, const struct catalogue_entry *entry)
{
	g_auto(event_list) events = { 0 };
	json_t *encodings = json_array();

	if (event_list_parse_from(catalogue, &events, entry->name, NULL))
		for (unsigned i = 0; i < processor_here()->type_count; i++)
			json_array_append_new(encodings, describe_encoding(events.items, i));
	return json_pack("{sosssoso}", "name", json_text(entry->name), "origin", entry->origin,
			 "summary", json_text(entry->summary), "encodings", encodings);
}

static void explain(const json_t *row)
{
	g_autoptr(GString) text = g_string_new(NULL);
	json_t *encoding;
	size_t i;

	g_string_printf(text, "%s (%s)", json_member_text(row, "name"),
			json_member_text(row, "origin"));
	terminal_print_wrapped(stdout, STYLE_NAME, text->str);
	terminal_print_wrapped(stdout, STYLE_PLAIN, json_member_text(row, "summary"));
	json_array_foreach(json_object_get(row, "encodings"), i, encoding) {
		const char *core = json_member_text(encoding, "core"),
			   *extra = json_member_text(encoding, "extra");

		printf("  %s%s", core, *core ? ": " : "");
		if (json_is_true(json_object_get(encoding, "lacking")))
			puts("lacking");
		else if (!*extra)
			puts("through perf_event only");
		else
			printf("code %s%s%s, on %s\n", json_member_text(encoding, "code"),
			       extra[1] ? " with extra register " : "", extra[1] ? extra : "",
			       json_member_text(encoding, "counters"));
	}
}

static void print_text(const json_t *rows)
{
	struct grid *grid = json_array_size(rows) > MOST_EXPLAINED ? grid_new() : NULL;
	json_t *row;
	size_t i;

	if (grid) {
		grid_column(grid, "event", GRID_NAME);
		grid_column(grid, "what it counts", GRID_NAME);
	}
	json_array_foreach(rows, i, row) {
		if (!grid) {
			explain(row);
			continue;
		}
		grid_text(grid, STYLE_NAME, json_member_text(row, "name"));
		grid_text(grid, STYLE_PLAIN, json_member_text(row, "summary"));
	}
	if (grid)
		grid_print(grid, stdout);
}

static void print_presets(void)
{
	struct grid *grid = grid_new();
	struct preset preset;

	grid_column(grid, "--preset", GRID_NAME);
	grid_column(grid, "what it shows", GRID_NAME);
	for (unsigned i = 0; preset_at(i, &preset); i++) {
		grid_text(grid, STYLE_NAME, preset.name);
		grid_text(grid, STYLE_PLAIN, preset.summary);
	}
	grid_print(grid, stdout);
	putchar('\n');
}

static void print_data(json_t *rows, enum format format)
{
	g_autoptr(json_t) all = json_pack("{sO}", "rows", rows);

	if (format == FORMAT_JSON) {
		format_json_line(all, stdout);
		return;
	}
	for (size_t i = 0; i < json_array_size(rows); i++)
		json_object_del(json_array_get(rows, i), "encodings");
	format_csv_rows(rows, true, stdout);
}

/* An event's own name stands for it alone. So does anything else that -e would take. */
static bool select_rows(struct event_catalogue *catalogue, char **patterns, json_t *rows,
			GError **error)
{
	g_auto(entry_list) entries = { 0 };
	g_auto(event_list) events = { 0 };

	/* There are thousands, so they are listed only on request, or if nothing else fits. */
	for (char **pattern = patterns; *pattern; pattern++)
		if (strchr(*pattern, ':') || !strcmp(*pattern, "tracepoint"))
			event_catalogue_tracepoints(catalogue);
	if (!event_catalogue_list(catalogue, &entries, error))
		return false;
	for_each(entry, &entries) {
		if (*patterns && !patterns[1] && !strcmp(entry->name, *patterns)) {
			json_array_clear(rows);
			json_array_append_new(rows, describe(catalogue, entry));
			break;
		}
		if (matches(entry, patterns))
			json_array_append_new(rows, describe(catalogue, entry));
	}
	if (json_array_size(rows))
		return true;
	if (!catalogue->tracepoints && event_catalogue_tracepoints(catalogue))
		return select_rows(catalogue, patterns, rows, error);
	if (!g_strcmp0(*patterns, "tracepoint"))
		return fail(error,
			    "tracefs, which lists the tracepoints, cannot be read; run under sudo");
	if (!event_list_parse_from(catalogue, &events, *patterns, error))
		return false;
	json_array_append_new(rows,
			      describe(catalogue, &(struct catalogue_entry){ .name = *patterns,
									     .summary = "As typed",
									     .origin = "typed" }));
	return true;
}

static int run(const struct command *command, int argc, char **argv, GError **error)
{
	const char *directory = NULL, *processor = NULL, *format_name = NULL;
	const struct option_entry entries[] = {
		OPTION_TEXT("event-files", "DIRECTORY", &directory,
			    "Take more names from Intel's or the kernel's JSON files"),
		OPTION_TEXT("processor", "ID", &processor,
			    "List those of another processor, such as GenuineIntel-6-8F"),
		OPTION_FORMAT(&format_name),
		{ 0 },
	};
	g_autoptr(options_t) options = command_options(command, entries);
	g_autoptr(json_t) rows = json_array();
	enum format format;

	if (!command_parse(options, &argc, &argv, error) ||
	    !format_parse(format_name, &format, error))
		return ERROR_USAGE;

	g_auto(event_catalogue_t) catalogue = { .counting = true, .directory = directory };
	g_auto(GStrv) patterns = g_new0(char *, argc);

	for (int i = 1; i < argc; i++)
		patterns[i - 1] = g_strstrip(g_ascii_strdown(argv[i], -1));
	if ((processor && !event_catalogue_assume(&catalogue, processor, error)) ||
	    !select_rows(&catalogue, patterns, rows, error))
		return ERROR_FAILED;
	if (format != FORMAT_TEXT) {
		print_data(rows, format);
		return 0;
	}
	terminal_page();
	if (!*patterns)
		print_presets();
	print_text(rows);
	if (!*patterns && event_catalogue_gap(&catalogue))
		terminal_print_wrapped(stdout, STYLE_WARM, event_catalogue_gap(&catalogue));
	return 0;
}

const struct command events_command = {
	.name = "events",
	.arguments = "[PATTERN...]",
	.summary = "List and explain the events and presets of this processor",
	.example = "sepctl events 'mem_load*'",
	.run = run,
};
