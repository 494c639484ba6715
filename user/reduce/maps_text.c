#include "reduce/maps_text.h"

#include <stdlib.h>
#include <string.h>

/* Linkers may set segments this much further apart in memory than in the file. */
enum { MOST_PADDING = 8 << 20 };

bool mapping_name_is_anonymous(const char *name)
{
	static const char *const prefixes[] = {
		"//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "/memfd:doublemapper",
		"[heap",  "[stack",    "[anon"
	};

	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
		if (g_str_has_prefix(name, prefixes[i]))
			return true;
	return !*name;
}

/* START-END PERMISSIONS OFFSET DEVICE INODE NAME */
bool procfs_parse_mapping(char *line, struct record *record, bool data_too)
{
	struct map_record *map = &record->map;
	char *at = line;

	map->start = strtoull(at, &at, 16);
	map->size = strtoull(at + !!*at, &at, 16) - map->start;
	if (strlen(at) < strlen(" rwxp "))
		return false;
	map->executable = at[3] == 'x';
	if (!map->executable && !data_too)
		return false;
	map->offset = strtoull(at + strlen(" rwxp "), &at, 16);
	map->device = strtoull(at, &at, 16) << 32;
	map->device |= strtoull(at + !!*at, &at, 16);
	map->inode = strtoull(at, &at, 10);
	record->name = at + strspn(at, " ");
	return true;
}

/*
 * Anonymous code just below the later part of a file may stand where the file's own did. That is
 * told as it would have happened, and reduce/changed_code.c finds out whether it did.
 */
static void add_file_beneath(struct reducer *reducer, const struct record *code, struct record file)
{
	uint64_t distance = file.map.start - code->map.start;

	if (*file.name != '/' || !file.map.offset || distance > file.map.offset + MOST_PADDING)
		return;
	file.map.start = code->map.start;
	file.map.size = code->map.size;
	file.map.offset -= distance;
	file.map.executable = true;
	reducer_add(reducer, &file);
	reducer_add(reducer, code);
}

void maps_text_describe(struct reducer *reducer, struct record record, char *text, bool data_too)
{
	struct record code = { 0 }; /* anonymous, and the last mapping so far but for its like */

	record.type = RECORD_MAP;
	for (char *line; (line = strsep(&text, "\n"));) {
		if (!procfs_parse_mapping(line, &record, true))
			continue;
		if (record.map.executable || data_too)
			reducer_add(reducer, &record);
		if (!mapping_name_is_anonymous(record.name)) {
			if (code.name)
				add_file_beneath(reducer, &code, record);
			code.name = NULL;
		} else if (record.map.executable && code.name &&
			   code.map.start + code.map.size == record.map.start) {
			code.map.size += record.map.size;
		} else if (record.map.executable) {
			code = record;
		}
	}
}
