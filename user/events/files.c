/* Intel's and the kernel's JSON event files, for processors that are newer than the shipped tables.
 */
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

const char *core_unit(const struct core_type *type)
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

		if (*name && (!*unit || !strcmp(unit, "cpu") || !strcmp(unit, core_unit(type))))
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
	return big == !!strcmp(core_unit(type), "cpu_core") ||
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

/* By its number, or by its role where CPUID could not be asked on it. */
static bool row_is_for_type(char **row, const struct core_type *type)
{
	uint32_t kind = g_ascii_strtoull(row[4], NULL, 16);
	bool low_power = g_str_has_prefix(row[6] ?: "", "LowPower");

	if (type->id)
		return (kind << 24 | g_ascii_strtoull(row[5], NULL, 16)) == type->id;
	return !strcmp(core_unit(type), kind == BIG_CORE ? "cpu_core"
					: low_power	 ? "cpu_lowpower"
							 : "cpu_atom");
}

/* A row is: a pattern for the processor, a version, a path, a kind; a core's type, model and role.
 */
static bool row_fits(char **row, const struct core_type *type)
{
	unsigned cells = g_strv_length(row);

	if (cells >= 6 && !strcmp(row[3], "hybridcore"))
		return row_is_for_type(row, type) && processor_matches(row[0]);
	return cells >= 4 && !strcmp(row[3], "core") && processor_matches(row[0]);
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

struct encoding encoding_as_listed(uint64_t code, const char *counters, const char *registers,
				   uint64_t value)
{
	enum extra_register extra = register_at(g_ascii_strtoull(registers, NULL, 16));
	struct cpus general = { 0 };

	/* "Fixed counter 2" is no list; the code says as much. */
	if (!cpus_parse(&general, counters, NULL))
		general.bits[0] = 0;
	return (struct encoding){
		.code = code,
		.extra = extra ? value : 0,
		.counters = general.bits[0],
		.filed = true,
		.first_register_only = extra == EXTRA_OFFCORE && !strchr(registers, ','),
		.extra_register = extra,
	};
}

static struct encoding encode(const json_t *entry)
{
	/* From Ice Lake on, Intel's files have the first of these. */
	const char *key = json_object_get(entry, "Precise") ? "Precise" : "PEBS";
	struct encoding encoding =
		encoding_as_listed(code_of(entry), json_member_text(entry, "Counter"),
				   json_member_text(entry, "MSRIndex"), number(entry, "MSRValue"));

	if (json_object_get(entry, key))
		encoding.pebs = number(entry, key) ? PEBS_PRESENT : PEBS_ABSENT;
	return encoding;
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
