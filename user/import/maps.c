/* A perf.data's mappings, with the build ids that it lists apart from them. */
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "collect/procfs.h"
#include "elf/file.h"
#include "import/import.h"
#include "system/file.h"

#define KERNEL_NAME "[kernel.kallsyms]"

static void find_build_id(struct perf_import *import, const char *path, struct map_record *map)
{
	GBytes *id = g_hash_table_lookup(import->build_ids, path);

	if (id && !map->build_id_size) {
		map->build_id_size = g_bytes_get_size(id);
		memcpy(map->build_id, g_bytes_get_data(id, NULL), map->build_id_size);
	}
}

/* The same randomized address on the same host means the same boot. */
static void import_kernel(struct perf_import *import, struct record *record)
{
	uint64_t text = record->map.offset ?: record->map.start;
	struct record own;
	struct utsname system;

	if (import->kernel_is_32_bit)
		text = widen_kernel_address(text);
	uname(&system);
	find_build_id(import, KERNEL_NAME, &record->map);
	import->same_boot =
		kernel_map_find_text(&own) && own.map.start - own.map.offset == text &&
		!strcmp(import->recording->info.host, system.nodename) &&
		!strcmp(import->recording->info.kernel, system.release) &&
		!memcmp(own.map.build_id, record->map.build_id, record->map.build_id_size);
	if (import->same_boot) {
		g_autofree char *boot_id = file_text("/proc/sys/kernel/random/boot_id");

		import->recording->info.boot_id = run_info_text(&import->recording->info, boot_id);
		*record = own;
	} else {
		kernel_map_place_text(record, text);
	}
	if (text)
		reducer_add(import->reducer, record);
}

static void import_kernel_module(struct perf_import *import, struct record record)
{
	const char *file = basename(record.name);
	g_autofree char *name = *file == '['
					? g_strdup(file)
					: g_strdup_printf("[%.*s]", (int)strcspn(file, "."), file);

	find_build_id(import, record.name, &record.map);
	record.name = g_strdelimit(name, "-", '_');
	record.map.kind = MODULE_KERNEL_MODULE;
	record.map.offset = 0;
	reducer_add(import->reducer, &record);
}

/* perf reads build ids as it exits, so a file replaced before then has its successor's. */
static bool was_replaced(const struct perf_import *import, const struct record *record)
{
	uint64_t mapped = import->began + (record->time - MIN(record->time, import->first_time));
	struct stat status;

	return !stat(record->name, &status) && timespec_ns(status.st_ctim) > mapped &&
	       timespec_ns(status.st_ctim) <= import->ended &&
	       (status.st_ino != record->map.inode || timespec_ns(status.st_mtim) > mapped);
}

static void borrow_vdso_id(struct map_record *map)
{
	g_autoptr(elf_file_t) vdso = elf_file_vdso();

	for (const char *hex = vdso ? vdso->build_id : "";
	     *hex && map->build_id_size < sizeof(map->build_id); hex += 2)
		map->build_id[map->build_id_size++] =
			g_ascii_xdigit_value(hex[0]) << 4 | g_ascii_xdigit_value(hex[1]);
}

void perf_import_map(struct perf_import *import, struct record record)
{
	if (record.pid == KERNEL_PID && import->kernel_is_32_bit)
		record.map.start = widen_kernel_address(record.map.start);
	if (record.pid == KERNEL_PID && !record.map.kind) {
		if (g_str_has_prefix(record.name, KERNEL_NAME))
			import_kernel(import, &record);
		else if (!g_str_has_prefix(record.name, "__entry_SYSCALL"))
			import_kernel_module(import, record);
		return;
	}
	if (!record.map.build_id_size && !was_replaced(import, &record))
		find_build_id(import, record.name, &record.map);
	if (!record.map.build_id_size && import->same_boot && !strcmp(record.name, "[vdso]"))
		borrow_vdso_id(&record.map);
	reducer_add(import->reducer, &record);
}
