/* The names that the kernel gives to the events of each of its PMUs. */
#include <glob.h>
#include <string.h>

#include "events/catalogue.h"
#include "events/fields.h"
#include "system/file.h"

static char *definition_of(const char *pmu, const char *name, const char *suffix)
{
	return strpbrk(name, "/.") ? NULL
				   : file_text(PMU_DIRECTORY "/%s/events/%s%s", pmu, name, suffix);
}

bool sysfs_use_pmu(const char *pmu, struct event *event)
{
	g_autofree char *type = *pmu == '.' ? NULL : file_text(PMU_DIRECTORY "/%s/type", pmu);

	if (!type)
		return false;
	event->perf_type = g_ascii_strtoull(type, NULL, 10);
	event->pmu = g_intern_string(pmu);
	return true;
}

bool sysfs_find_outside_cores(const char *name, struct event *event)
{
	g_autofree char *fields = definition_of(event->pmu, name, "");
	g_autofree char *scale = definition_of(event->pmu, name, ".scale");
	g_autofree char *unit = definition_of(event->pmu, name, ".unit");

	event->scale = scale ? g_ascii_strtod(scale, NULL) : 0;
	event->unit = g_intern_string(unit);
	return fields && fields_set_from_list(event, 0, fields);
}

static bool find(const struct event_catalogue *catalogue, const char *name, struct event *event)
{
	const struct processor *processor = processor_here();
	bool found = false;

	for (unsigned i = 0; i < processor->type_count; i++) {
		g_autofree char *fields = definition_of(processor->types[i].pmu, name, "");

		if (fields && fields_set_from_list(event, i, fields) &&
		    (catalogue->counting || !code_is_metric(event->on[i].code)))
			found = true;
		else
			event->on[i].code = 0;
	}
	return found;
}

static void list(const struct event_catalogue *catalogue, entry_list *entries)
{
	glob_t paths = { 0 };

	glob(PMU_DIRECTORY "/*/events/*", 0, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		g_auto(GStrv) parts = g_strsplit(paths.gl_pathv[i] + sizeof(PMU_DIRECTORY), "/", 3);
		g_autofree char *fields = definition_of(parts[0], parts[2], "");
		g_autofree char *full = g_strconcat(parts[0], "/", parts[2], "/", NULL);

		if (fields && !strchr(fields, '?'))
			entry_list_add(entries, g_str_has_prefix(parts[0], "cpu") ? parts[2] : full,
				       fields);
	}
	globfree(&paths);
}

const struct event_table sysfs_events = {
	.origin = "sysfs", .local = true, .find = find, .list = list
};
