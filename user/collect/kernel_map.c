#include "collect/kernel_map.h"

#include "machine/running_kernel.h"
#include "system/file.h"
#include "system/rights.h"

static void read_build_id(const char *module, struct map_record *map)
{
	map->build_id_size =
		running_kernel_read_build_id(module, map->build_id, sizeof(map->build_id));
}

void kernel_map_place_text(struct record *record, uint64_t text)
{
	record->pid = KERNEL_PID;
	record->name = "[kernel]";
	record->map.start = text;
	record->map.size = kernel_image_room(text);
	record->map.offset = 0;
	record->map.kind = MODULE_KERNEL;
	record->map.executable = true;
}

bool kernel_map_find_text(struct record *record)
{
	uint64_t text = running_kernel_base(NULL);

	*record = (struct record){ .type = RECORD_MAP };
	kernel_map_place_text(record, text);
	read_build_id(NULL, &record->map);
	return text;
}

/* `module` is "ADDRESS SIZE NAME". */
static void describe_module(struct reducer *reducer, char *module, enum record_type type,
			    uint64_t time)
{
	struct record record = { time, type, .pid = KERNEL_PID,
				 .map = { .kind = MODULE_KERNEL_MODULE, .executable = true } };

	record.map.start = strtoull(module, &module, 16);
	record.map.size = strtoull(module, &module, 10);

	g_autofree char *name = g_strdup_printf("[%s]", module + 1);

	record.name = name;
	read_build_id(module + 1, &record.map);
	if (record.map.start)
		reducer_add(reducer, &record);
}

static GHashTable *loaded_modules(void)
{
	enum { NAME, SIZE, ADDRESS = 5 };
	GHashTable *modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autofree char *text = file_text("/proc/modules");
	char *rest = text;

	for (const char *line; (line = strsep(&rest, "\n"));) {
		g_auto(GStrv) fields = g_strsplit(line, " ", -1);

		if (g_strv_length(fields) > ADDRESS)
			g_hash_table_add(modules, g_strjoin(" ", fields[ADDRESS], fields[SIZE],
							    fields[NAME], NULL));
	}
	return modules;
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(a, b);
}

void kernel_map_describe_modules(struct kernel_map *map, struct reducer *reducer, uint64_t time)
{
	AS_ROOT;
	GHashTable *now = loaded_modules();
	g_autoptr(GList) before = map->modules ? g_hash_table_get_keys(map->modules) : NULL;
	/* A module's size counts data that lies elsewhere, so its neighbour above must come after
	 * it. */
	g_autoptr(GList) ascending = g_list_sort(g_hash_table_get_keys(now), compare_texts);

	for (GList *module = before; module; module = module->next)
		if (!g_hash_table_contains(now, module->data))
			describe_module(reducer, module->data, RECORD_UNMAP, time);
	for (GList *module = ascending; module; module = module->next)
		describe_module(reducer, module->data, RECORD_MAP, time);
	kernel_map_free(map);
	map->modules = now;
}

void kernel_map_free(struct kernel_map *map)
{
	g_clear_pointer(&map->modules, g_hash_table_unref);
}
