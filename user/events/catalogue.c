#include "events/catalogue.h"

#include <linux/perf_event.h>
#include <string.h>

enum { LONGEST_COMPARED = 96, MOST_SUGGESTIONS = 3 };

static const struct event_table *const tables[] = { &builtin_events, &filed_events,
						    &shipped_events, &tracepoint_events,
						    &libpfm_events,  &sysfs_events };

void event_catalogue_free(struct event_catalogue *catalogue)
{
	for (unsigned i = 0; i < MOST_CORE_TYPES; i++)
		json_decref(catalogue->filed[i]);
	g_strfreev(catalogue->tracepoints);
}

void entry_list_add(entry_list *entries, const char *name, const char *summary)
{
	array_push(entries, (struct catalogue_entry){ g_ascii_strdown(name, -1),
						      g_strstrip(g_strdup(summary ?: "")) });
}

void entry_list_free(entry_list *entries)
{
	for_each(entry, entries) {
		g_free(entry->name);
		g_free(entry->summary);
	}
	array_free(entries);
}

bool event_catalogue_list(struct event_catalogue *catalogue, entry_list *entries, GError **error)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

	if (!event_files_read(catalogue, error))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
		g_auto(entry_list) found = { 0 };

		if (!tables[i]->local || !catalogue->elsewhere)
			tables[i]->list(catalogue, &found);
		for_each(entry, &found) {
			if (g_hash_table_contains(seen, entry->name))
				continue;
			g_hash_table_add(seen, entry->name);
			entry->origin = tables[i]->origin;
			array_push(entries, *entry);
			*entry = (struct catalogue_entry){ 0 };
		}
	}
	return true;
}

static bool alike(char a, char b)
{
	return a == b || (strchr("._-:", a) && strchr("._-:", b));
}

/* The edits that turn one into the other. An ending that was left off counts for one. */
static unsigned distance(const char *typed, const char *name)
{
	size_t length = MIN(strlen(typed), LONGEST_COMPARED);
	unsigned row[LONGEST_COMPARED + 1], unfinished = UINT_MAX;

	for (size_t i = 0; i <= length; i++)
		row[i] = i;
	for (; *name; name++) {
		unsigned diagonal = row[0]++;

		if (alike(*name, '.'))
			unfinished = MIN(unfinished, row[length] + 1);
		for (size_t i = 1; i <= length; i++) {
			unsigned changed = diagonal + !alike(typed[i - 1], *name);

			diagonal = row[i];
			row[i] = MIN(changed, MIN(row[i], row[i - 1]) + 1);
		}
	}
	return MIN(row[length], unfinished);
}

static void suggest(const entry_list *entries, const char *typed, GString *text)
{
	unsigned least = strlen(typed) / 3 + 1, suggested = 0;

	for_each(entry, entries)
		least = MIN(least, distance(typed, entry->name));
	for_each(entry, entries)
		if (distance(typed, entry->name) == least && suggested < MOST_SUGGESTIONS)
			g_string_append_printf(text, "%s%s",
					       suggested++ ? " or " : "; did you mean ",
					       entry->name);
	g_string_append_c(text, suggested ? '?' : '.');
}

const char *event_catalogue_gap(const struct event_catalogue *catalogue)
{
	return catalogue->filed[0] || shipped_knows_processor() || libpfm_knows_processor()
		       ? NULL
		       : "sep has no list of this processor's own names. Give one with --event-files or, for an old processor, install libpfm4.";
}

static bool refuse(struct event_catalogue *catalogue, const char *name, GError **error)
{
	g_auto(entry_list) entries = { 0 };
	g_autoptr(GString) text = g_string_new(NULL);

	if (builtin_first_name(name))
		return fail_usage(
			error,
			"this processor has no event '%s'; `sepctl events` lists those that it has",
			name);
	event_catalogue_list(catalogue, &entries, NULL);
	suggest(&entries, name, text);
	g_string_append(text, "\n`sepctl events` lists them all.");
	if (strchr(name, ':'))
		g_string_append(
			text,
			catalogue->tracepoints
				? " `sepctl events tracepoint` lists the tracepoints."
				: " If it is a tracepoint, run under sudo: tracefs cannot be read.");
	if (event_catalogue_gap(catalogue))
		g_string_append_printf(text, " %s", event_catalogue_gap(catalogue));
	return fail_usage(error, "there is no event '%s'%s", name, text->str);
}

bool event_catalogue_find(struct event_catalogue *catalogue, const char *name, struct event *event,
			  GError **error)
{
	if (strchr(name, ':'))
		event_catalogue_tracepoints(catalogue);
	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
		*event = (struct event){ .cause = event_cause_by_name(name),
					 .perf_type = PERF_TYPE_RAW };
		if (tables[i] == &filed_events && !event_files_read(catalogue, error))
			return false;
		if ((tables[i]->local && catalogue->elsewhere) ||
		    !tables[i]->find(catalogue, name, event))
			continue;
		for (unsigned type = 0; type < processor_here()->type_count; type++)
			if (event->perf_type == PERF_TYPE_RAW && !event->on[type].code)
				event->lacking |= 1 << type;
		return true;
	}
	return refuse(catalogue, name, error);
}
