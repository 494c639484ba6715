/* The kernel's tracepoints, and the probes that other tools have added, as GROUP:NAME. */
#include <linux/perf_event.h>
#include <string.h>

#include "events/catalogue.h"
#include "system/tracefs.h"

char **event_catalogue_tracepoints(struct event_catalogue *catalogue)
{
	g_autofree char *text = catalogue->tracepoints ? NULL : tracefs_text("available_events");

	if (text)
		catalogue->tracepoints = g_strsplit(text, "\n", -1);
	return catalogue->tracepoints;
}

static bool find(const struct event_catalogue *catalogue, const char *name, struct event *event)
{
	for (char **known = catalogue->tracepoints; known && *known; known++) {
		if (g_ascii_strcasecmp(*known, name))
			continue;

		g_autofree char *path = g_strdelimit(g_strdup(*known), ":", '/');
		g_autofree char *id = tracefs_text("events/%s/id", path);

		if (!id)
			return false;
		event->cause = CAUSE_EXACT;
		event->perf_type = PERF_TYPE_TRACEPOINT;
		event->perf_config = g_ascii_strtoull(id, NULL, 10);
		return true;
	}
	return false;
}

static void list(const struct event_catalogue *catalogue, entry_list *entries)
{
	for (char **known = catalogue->tracepoints; known && *known; known++)
		entry_list_add(entries, *known, "A tracepoint");
}

const struct event_table tracepoint_events = {
	.origin = "tracefs", .local = true, .find = find, .list = list
};
