#include "profile/data.h"

#include <inttypes.h>

const char *memory_level_name(unsigned level)
{
	static const char *const names[] = {
		[LEVEL_L1] = "L1",   [LEVEL_L2] = "L2",		[LEVEL_L3] = "L3",
		[LEVEL_RAM] = "RAM", [LEVEL_REMOTE] = "remote", [LEVEL_OTHER_CORE] = "other-core",
	};

	return level < G_N_ELEMENTS(names) ? names[level] : NULL;
}

char *data_key_text(const struct recording *recording, enum key key, uint32_t detail,
		    uint32_t *distinction)
{
	const struct names *names = &recording->names;
	const struct detail *access = &recording->details.items[detail];
	const struct location *data = &recording->locations.items[access->data];
	const struct module *module = &recording->modules.items[data->module];
	const struct body *body = &names->bodies.items[names->places.items[access->data].body];
	const char *path = recording_text(recording, module->path);
	uint32_t variable = names->functions.items[body->function].name;

	if (key == KEY_LEVEL)
		return g_strdup(access->is_store ? "store" : memory_level_name(access->level));
	if (!access->data)
		return NULL;
	if (key == KEY_MAPPING)
		return g_strdup(path);
	if (key == KEY_VARIABLE && !variable)
		return g_strdup_printf(*path == '[' ? "%s" : "[%s]", basename(path));
	if (key == KEY_VARIABLE) {
		*distinction = g_str_hash(path) + body->address;
		return g_strdup(recording_text(recording, variable));
	}
	*distinction = recording->processes.items[module->process].pid;
	return g_strdup_printf("%#" PRIx64 " in %s", data->offset / CACHE_LINE * CACHE_LINE,
			       basename(path));
}

bool has_memory_accesses(const struct recording *recording)
{
	for_each(detail, &recording->details)
		if (detail->level)
			return true;
	return false;
}
