#include "collect/procfs.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "system/file.h"
#include "system/rights.h"

static void list_numbers(const char *directory, pid_list *numbers)
{
	g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);

	for (const char *name; entries && (name = g_dir_read_name(entries));)
		if (g_ascii_isdigit(*name))
			array_push(numbers, strtoul(name, NULL, 10));
}

void procfs_list_processes(pid_list *pids)
{
	AS_ROOT;
	list_numbers("/proc", pids);
}

void procfs_list_threads(uint32_t pid, pid_list *tids)
{
	AS_ROOT;
	g_autofree char *directory = g_strdup_printf("/proc/%u/task", pid);

	list_numbers(directory, tids);
}

uint32_t procfs_process_of(uint32_t tid)
{
	AS_ROOT;
	g_autofree char *status = file_text("/proc/%u/status", tid);
	g_autofree char *pid = text_line_value(status, "Tgid:");

	return pid ? strtoul(pid, NULL, 10) : 0;
}

bool procfs_in_pid_namespace(void)
{
	const ino_t initial = 0xeffffffc;
	struct stat namespace;

	return !stat("/proc/self/ns/pid", &namespace) && namespace.st_ino != initial;
}

/* "PID (NAME) STATE PARENT ...", where the name may hold anything. */
bool procfs_read_status(uint32_t pid, uint32_t tid, struct task_status *status)
{
	enum { STATE, PARENT, USER = 11, SYSTEM, CHILDREN_USER, CHILDREN_SYSTEM, CPU = 36 };
	g_autofree char *text = tid ? file_text("/proc/%u/task/%u/stat", pid, tid)
				    : file_text("/proc/%u/stat", pid);
	const char *name_end = text ? strrchr(text, ')') : NULL;
	g_auto(GStrv) fields =
		name_end && name_end[1] ? g_strsplit(name_end + strlen(") "), " ", CPU + 2) : NULL;

	if (!fields || g_strv_length(fields) <= CPU)
		return false;
	*status = (struct task_status){
		.state = *fields[STATE],
		.parent = strtoul(fields[PARENT], NULL, 10),
		.cpu = strtoul(fields[CPU], NULL, 10) % MOST_CPUS,
		.user = strtoull(fields[USER], NULL, 10),
		.system = strtoull(fields[SYSTEM], NULL, 10),
		.children_user = strtoull(fields[CHILDREN_USER], NULL, 10),
		.children_system = strtoull(fields[CHILDREN_SYSTEM], NULL, 10),
	};
	return true;
}

void procfs_add_descendants(pid_list *pids)
{
	AS_ROOT;
	pid_list all = { 0 }, parents = { 0 };

	procfs_list_processes(&all);
	for_each(pid, &all) {
		bool listed = *pid == (uint32_t)getpid();
		struct task_status status;

		for_each(given, pids)
			listed |= *given == *pid;
		array_push(&parents,
			   !listed && procfs_read_status(*pid, *pid, &status) ? status.parent : 0);
	}
	for (uint32_t next = 0; next < pids->count; next++) {
		for (uint32_t i = 0; i < parents.count; i++) {
			if (parents.items[i] == pids->items[next]) {
				array_push(pids, all.items[i]);
				parents.items[i] = 0;
			}
		}
	}
	array_free(&all);
	array_free(&parents);
}

static bool describe_mappings(struct reducer *reducer, struct record record, bool data_too)
{
	g_autofree char *text = file_text("/proc/%u/task/%u/maps", record.pid, record.tid);
	bool has_any = text && *text;

	maps_text_describe(reducer, record, text, data_too);
	return has_any;
}

void procfs_describe(struct reducer *reducer, uint32_t pid, uint64_t time, bool data_too)
{
	AS_ROOT;
	pid_list threads = { 0 };
	bool mapped = false;

	procfs_list_threads(pid, &threads);
	for_each(tid, &threads) {
		g_autofree char *name = file_text("/proc/%u/task/%u/comm", pid, *tid);
		struct record record = {
			.time = time, .type = RECORD_RENAME, .pid = pid, .tid = *tid, .name = name
		};

		if (name)
			reducer_add(reducer, &record);
		/* A main thread that has exited shows no mappings, though its siblings do. */
		mapped = mapped || describe_mappings(reducer, record, data_too);
	}
	array_free(&threads);
}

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

void kernel_map_modules(struct reducer *reducer, const kernel_module_list *modules,
			enum record_type type, uint64_t time)
{
	for_each(module, modules) {
		g_autofree char *name = g_strdup_printf("[%s]", module->name);
		struct record record = {
			.time = time, .type = type, .pid = KERNEL_PID, .name = name
		};

		record.map = (struct map_record){ .start = module->address,
						  .size = module->size,
						  .kind = MODULE_KERNEL_MODULE,
						  .executable = true };
		if (type == RECORD_MAP)
			read_build_id(module->name, &record.map);
		if (module->address)
			reducer_add(reducer, &record);
	}
}
