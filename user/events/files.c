/* Intel's and the kernel's JSON event files, for processors that are newer than libpfm4. */
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "events/catalogue.h"
#include "system/file.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Of a choice such as "0xB7, 0xBB", the first. */
static uint64_t number(const json_t *entry, const char *key)
{
	const char *text = json_member_text(entry, key);

	return *text ? g_ascii_strtoull(text, NULL, strpbrk(text, "xX") ? 16 : 10)
		     : (uint64_t)json_integer_value(json_object_get(entry, key));
}

char *event_name_without_keys(const char *name)
{
	GString *plain = g_string_new(name);

	g_string_replace(plain, ":request=", ".", 1);
	g_string_replace(plain, ":response=", ".", 1);
	return g_string_free(plain, FALSE);
}

/* The name that a hybrid model's files have for it, even where it is the only type of core. */
static const char *unit_of(const struct core_type *type)
{
	return type->name ? type->pmu : type->design & SMALL_CORES ? "cpu_atom" : "cpu_core";
}

/* The kernel's files hold every type's events, and those outside the cores, told apart by Unit. */
static void keep_events(json_t *file, const struct core_type *type, json_t *events)
{
	json_t *entry;
	size_t i;

	json_array_foreach(json_is_array(file) ? file : json_object_get(file, "Events"), i, entry) {
		const char *unit = json_member_text(entry, "Unit");
		g_autofree char *lower = g_ascii_strdown(json_member_text(entry, "EventName"), -1);
		g_autofree char *name = event_name_without_keys(lower);

		if (*name && (!*unit || !strcmp(unit, "cpu") || !strcmp(unit, unit_of(type))))
			json_object_set(events, name, entry);
	}
}

static bool read_file(const char *path, const struct core_type *type, json_t *events,
		      GError **error)
{
	AUTO_CLOSE int fd = file_open_regular(path);
	g_autoptr(GMappedFile) bytes = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, FALSE, NULL);
	json_error_t problem;

	if (!bytes)
		return fail_errno(error, "cannot read the event file %s", path);

	const char *text = g_mapped_file_get_contents(bytes) ?: "";
	size_t size = g_mapped_file_get_length(bytes);
	size_t mark = size >= strlen(BYTE_ORDER_MARK) &&
				      !memcmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK))
			      ? strlen(BYTE_ORDER_MARK)
			      : 0;
	json_t *file = json_loadb(text + mark, size - mark, 0, &problem);

	if (!file)
		return fail(error, "%s is not an event file: line %d: %s", path, problem.line,
			    problem.text);
	keep_events(file, type, events);
	json_decref(file);
	return true;
}

/* Intel publishes a file for each of a hybrid's cores, named after the core. */
static bool is_for_another_type(const char *file_name, const struct core_type *type)
{
	bool big = strstr(file_name, "cove_");
	bool small = strstr(file_name, "mont_") || strstr(file_name, "wolf_");
	bool crestmont = strstr(file_name, "crestmont_");

	if ((!type->name && !(type->design & (COVES | SMALL_CORES))) || (!big && !small))
		return false;
	return big == !!strcmp(unit_of(type), "cpu_core") ||
	       (small && crestmont != (type->design == CRESTMONT));
}

static bool read_path(const char *path, const struct core_type *type, json_t *events,
		      GError **error)
{
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);

	if (!directory)
		return read_file(path, type, events, error);
	for (const char *name; (name = g_dir_read_name(directory));) {
		g_autofree char *file = g_build_filename(path, name, NULL);
		g_autofree char *lower = g_ascii_strdown(name, -1);

		if (g_str_has_suffix(lower, ".json") && !strstr(lower, "uncore") &&
		    !is_for_another_type(lower, type) && !read_file(file, type, events, error))
			return false;
	}
	return true;
}

/* A row is: a pattern for the processor, a version, a path, a kind, a core type and its model. */
static bool row_fits(char **row, const struct core_type *type)
{
	const struct processor *processor = processor_here();
	unsigned cells = g_strv_length(row);
	bool for_one_type = cells >= 6 && !strcmp(row[3], "hybridcore");

	if (cells < 4 || (!for_one_type && strcmp(row[3], "core") != 0))
		return false;
	if (for_one_type &&
	    (g_ascii_strtoull(row[4], NULL, 16) << 24 | g_ascii_strtoull(row[5], NULL, 16)) !=
		    type->id &&
	    (type->id || g_ascii_strtoull(row[4], NULL, 16) != 0x40))
		return false;

	g_autofree char *pattern = g_strdup_printf("^(%s)(-[0-9A-F]+)?$", row[0]);
	g_autofree char *id = g_strdup_printf("%s-%u-%X-%X", processor->vendor, processor->family,
					      processor->model, processor->stepping);

	return g_regex_match_simple(pattern, id, G_REGEX_CASELESS, 0);
}

static bool read_mapped(const char *directory, const char *map, const struct core_type *type,
			json_t *events, GError **error)
{
	g_auto(GStrv) lines = g_strsplit(map, "\n", -1);

	for (char **line = lines; *line; line++) {
		g_auto(GStrv) row = g_strsplit(g_strstrip(*line), ",", -1);

		if (row_fits(row, type)) {
			g_autofree char *path = g_build_filename(directory, row[2], NULL);

			return read_path(path, type, events, error);
		}
	}
	return true;
}

bool event_files_read(struct event_catalogue *catalogue, GError **error)
{
	const struct processor *processor = processor_here();
	const char *directory = catalogue->directory ?: g_getenv("SEP_EVENT_FILES");
	size_t count = 0;

	if (!directory || !*directory || catalogue->filed[0])
		return true;

	g_autofree char *map = file_text("%s/mapfile.csv", directory);

	for (unsigned i = 0; i < processor->type_count; i++) {
		json_t *events = catalogue->filed[i] = json_object();

		if (!(map ? read_mapped(directory, map, &processor->types[i], events, error)
			  : read_path(directory, &processor->types[i], events, error)))
			return false;
		count += json_object_size(events);
	}
	return count ||
	       fail(error,
		    "%s has no events for this processor (%s-%u-%X); give a newer copy of Intel's perfmon, or of the kernel's pmu-events/arch/x86",
		    directory, processor->vendor, processor->family, processor->model);
}

static uint64_t code_of(const json_t *entry)
{
	uint64_t event = number(entry, "EventCode"), mask = number(entry, "UMask");
	const char *counter = json_member_text(entry, "Counter");

	/* The oldest files give fixed counters no code, and number them from 1. */
	if (g_str_has_prefix(counter, "Fixed counter ") && !mask)
		return (g_ascii_strtoull(strrchr(counter, ' '), NULL, 10) & 7) << 8;
	mask |= number(entry, "UMaskExt") << 8;
	return (event & 0xff) | (event & 0xf00) << 24 | (mask & 0xff) << 8 | (mask & 0xff00) << 32 |
	       (number(entry, "EdgeDetect") & 1) << 18 | (number(entry, "AnyThread") & 1) << 21 |
	       (number(entry, "Invert") & 1) << 23 | (number(entry, "CounterMask") & 0xff) << 24 |
	       (number(entry, "Equal") & 1) << 36;
}

static enum extra_register register_at(uint64_t address)
{
	switch (address) {
	case 0:
		return EXTRA_NONE;
	case 0x1a6:
		return EXTRA_OFFCORE;
	case 0x3f6:
		return EXTRA_LOAD_LATENCY;
	case 0x3f7:
		return EXTRA_FRONTEND;
	default:
		return EXTRA_UNKNOWN;
	}
}

static struct encoding encode(const json_t *entry)
{
	enum extra_register extra = register_at(number(entry, "MSRIndex"));
	struct cpus counters = { 0 };

	/* "Fixed counter 2" is no list; the code says as much. */
	if (!cpus_parse(&counters, json_member_text(entry, "Counter"), NULL))
		counters.bits[0] = 0;
	return (struct encoding){
		.code = code_of(entry),
		.extra = extra ? number(entry, "MSRValue") : 0,
		.counters = counters.bits[0],
		.filed = true,
		.first_register_only =
			extra == EXTRA_OFFCORE && !strchr(json_member_text(entry, "MSRIndex"), ','),
		.extra_register = extra,
	};
}

static bool find(const struct event_catalogue *catalogue, const char *name, struct event *event)
{
	g_autofree char *dotted = g_strdelimit(g_strdup(name), ":", '.');
	bool found = false;

	for (unsigned i = 0; i < MOST_CORE_TYPES; i++) {
		event->on[i] = encode(json_object_get(catalogue->filed[i], dotted));
		found |= event->on[i].code != 0;
	}
	return found;
}

static void list(const struct event_catalogue *catalogue, entry_list *entries)
{
	const char *name;
	json_t *entry;

	for (unsigned i = 0; i < MOST_CORE_TYPES; i++)
		json_object_foreach(catalogue->filed[i], name, entry)
			if (code_of(entry))
				entry_list_add(entries, name,
					       json_member_text(entry, "BriefDescription"));
}

const struct event_table filed_events = { .origin = "event file", .find = find, .list = list };
