#include "reduce/modules.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "elf/file.h"
#include "elf/search.h"
#include "machine/fingerprint.h"
#include "reduce/mapped_file.h"
#include "reduce/maps_text.h"
#include "store/roll.h"
#include "store/writer.h"
#include "system/file.h"

enum { SPARE_DESCRIPTORS = 256 };

struct unopened {
	uint64_t time;
	struct map_record map;
	char name[];
};

/* A file as the kernel described it, and the module that it last turned out to be. */
struct sighting {
	struct {
		uint64_t device, inode;
		uint32_t path, build_id;
	} key;
	uint32_t module;
	uint64_t changed; /* the time of its inode when it was last found to be that module */
};

struct module_set *module_set_new(struct recording *recording, uint64_t origin, bool live)
{
	struct module_set *set = g_new(struct module_set, 1);
	g_autoptr(elf_file_t) vdso = live ? elf_file_vdso() : NULL;

	*set = (struct module_set){ .recording = recording,
				    .live = live,
				    .origin = origin,
				    .wall_clock_ahead = clock_read(CLOCK_REALTIME) - clock_now() };
	set->vdso_build_id = vdso ? recording_string(recording, vdso->build_id) : 0;
	return set;
}

void module_set_free(struct module_set *set)
{
	g_clear_pointer(&set->closer, g_thread_join);
	for_each(file, &set->files_plus_one)
		if (*file)
			close(*file - 1);
	g_slist_free_full(set->unopened, g_free);
	table_free(&set->sightings);
	array_free(&set->files_plus_one);
	g_free(set);
}

int module_set_file(const struct module_set *set, uint32_t module)
{
	return module < set->files_plus_one.count ? set->files_plus_one.items[module] - 1 : -1;
}

static struct elf_file *keep_if_same(struct elf_file *file, const char *build_id)
{
	/* Older perf pads a short build id with zeros. */
	if (file && *build_id && !(*file->build_id && g_str_has_prefix(build_id, file->build_id))) {
		elf_file_close(file);
		return NULL;
	}
	return file;
}

struct elf_file *module_set_open_vdso(const struct module_set *set, const char *path,
				      const char *build_id)
{
	struct elf_file *file = keep_if_same(elf_file_vdso(), build_id);
	g_autoptr(GPtrArray) copies =
		!file && set->search ? copies_by_id(set->search, path, build_id, true) : NULL;

	for (unsigned i = 0; !file && copies && i < copies->len; i++)
		file = keep_if_same(elf_file_open(copies->pdata[i], NULL), build_id);
	return file;
}

static bool is_unchanged(const struct module_set *set, struct sighting *sighting)
{
	const struct module *module = &set->recording->modules.items[sighting->module];
	const char *path = recording_text(set->recording, module->path);
	int fd = module_set_file(set, sighting->module);
	struct stat status;

	if (fstat(fd, &status) || (uint64_t)status.st_size != module->size ||
	    timespec_ns(status.st_mtim) != module->modified)
		return false;
	if (timespec_ns(status.st_ctim) == sighting->changed)
		return true;

	g_autoptr(elf_file_t) file = module->build_id ? elf_file_from_fd(fd, path, NULL) : NULL;
	bool same =
		file ? !strcmp(file->build_id, recording_text(set->recording, module->build_id)) &&
				fingerprint_has_layout(module, file)
		     : fingerprint_has_contents(module, path, fd);

	sighting->changed = same ? timespec_ns(status.st_ctim) : 0;
	return same;
}

/* `sepctl stop`, a roll and naming all need descriptors. A new one is the lowest that is free. */
static bool may_hold(struct module_set *set, int fd)
{
	long most = sysconf(_SC_OPEN_MAX);

	if (fd < most - MIN(most / 2, SPARE_DESCRIPTORS))
		return true;
	note_add(
		set->recording, "files",
		"More files were mapped than the limit of %ld lets sepctl hold open. The rest cut stacks, and have names only if they are still in place. Raise `ulimit -Hn`.",
		most);
	return false;
}

/* Takes `fd`. Returns 0 for memory that only looks like a file. */
static uint32_t add_file(struct module_set *set, struct module module, int fd)
{
	const char *path = recording_text(set->recording, module.path);
	g_autoptr(elf_file_t) file = fd >= 0 ? elf_file_from_fd(fd, path, NULL) : NULL;

	if (file)
		module.build_id = recording_string(set->recording, file->build_id);
	if (!file && !module.build_id && g_str_has_prefix(path, "/memfd:")) {
		file_close(&fd);
		return 0;
	}
	fingerprint_take(&module, fd, file);

	uint32_t row = table_intern(&set->recording->modules, module);

	if (row >= set->files_plus_one.count)
		array_resize(&set->files_plus_one, row + 1);
	if (set->files_plus_one.items[row] || !may_hold(set, fd))
		file_close(&fd);
	else
		set->files_plus_one.items[row] = fd + 1;
	return row;
}

static uint32_t file_module(struct module_set *set, struct module module, uint32_t pid,
			    const struct map_record *map, uint64_t time)
{
	struct sighting key = { .key = { .device = map->device,
					 .inode = map->inode,
					 .path = module.path,
					 .build_id = module.build_id } };
	uint32_t row = table_intern_key(&set->sightings, &key, sizeof(key.key));
	struct sighting *sighting = &set->sightings.items[row];

	if (!sighting->module || !is_unchanged(set, sighting)) {
		uint64_t mapped_at = MAX(time, set->origin) + set->wall_clock_ahead;
		const char *path = recording_text(set->recording, module.path);
		int fd = mapped_file_open(set->live ? pid : 0, path, map, mapped_at);

		sighting->module = add_file(
			set, module,
			fd >= 0 ? fd : moved_file_open(set->recording, set->search, path, map));
	}
	return sighting->module;
}

static uint32_t module_of(struct module_set *set, uint32_t pid, const char *name,
			  const struct map_record *map, uint64_t time)
{
	struct recording *recording = set->recording;
	size_t suffix = g_str_has_suffix(name, " (deleted)") ? strlen(" (deleted)") : 0;
	g_autofree char *path = g_strndup(name, strlen(name) - suffix);
	g_autofree char *build_id = build_id_text(map->build_id, map->build_id_size);
	struct module module = { .kind = map->kind,
				 .path = recording_string(recording, path),
				 .build_id = recording_string(recording, build_id) };

	if (!module.kind && *path == '/') {
		module.kind = MODULE_FILE;
		return file_module(set, module, pid, map, time);
	}
	/* A 32-bit process has another vdso than ours. */
	if (!module.kind && !strcmp(path, "[vdso]") && map->start > UINT32_MAX) {
		module.kind = MODULE_VDSO;
		module.build_id = module.build_id ?: set->vdso_build_id;
	}
	if (module.kind == MODULE_KERNEL_CODE)
		module.size = map->size;
	return table_intern(&recording->modules, module);
}

static void become_jit(struct mapping *mapping)
{
	mapping->jit = true;
	mapping->offset = mapping->start;
}

struct mapping module_set_map(struct module_set *set, const struct record *record, bool wait)
{
	const struct map_record *map = &record->map;
	const char *name = record->name ?: "";
	struct mapping mapping = { .start = map->start,
				   .end = map->start + MIN(map->size, ~map->start),
				   .offset = map->offset,
				   .executable = map->executable };

	if (record->pid != KERNEL_PID && *name == '[')
		mapping.offset = 0;
	if (record->pid != KERNEL_PID && mapping_name_is_anonymous(name)) {
		become_jit(&mapping);
		mapping.area = !strcmp(name, "[heap]")	  ? "[heap]"
			       : !strcmp(name, "[stack]") ? "[stack]"
							  : NULL;
	} else if (wait) {
		struct unopened *unopened = g_malloc(sizeof(*unopened) + strlen(name) + 1);

		*unopened = (struct unopened){ .time = record->time, .map = *map };
		memcpy(unopened->name, name, strlen(name) + 1);
		mapping.unopened = unopened;
		set->unopened = g_slist_prepend(set->unopened, unopened);
	} else if (!(mapping.module = module_of(set, record->pid, name, map, record->time))) {
		become_jit(&mapping);
	}
	return mapping;
}

void module_set_open(struct module_set *set, struct mapping *mapping, uint32_t pid)
{
	const struct unopened *unopened = g_steal_pointer(&mapping->unopened);

	if (!unopened)
		return;
	mapping->module = module_of(set, pid, unopened->name, &unopened->map, unopened->time);
	if (!mapping->module)
		become_jit(mapping);
}

static void renumber_sightings(struct module_set *set, const struct roll *roll)
{
	uint32_t kept = 0;

	for_each(sighting, &set->sightings) {
		roll_follow(roll, CHUNK_MODULES, &sighting->module);
		roll_follow(roll, CHUNK_STRINGS, &sighting->key.path);
		roll_follow(roll, CHUNK_STRINGS, &sighting->key.build_id);
		if (sighting->module)
			set->sightings.items[kept++] = *sighting;
	}
	set->sightings.count = kept;
	table_forget_index(&set->sightings);
}

static void *close_all(void *data)
{
	g_autoptr(GArray) files = data;

	for (unsigned i = 0; i < files->len; i++)
		close(g_array_index(files, int, i));
	return NULL;
}

/* The last close of a deleted file frees its blocks, which takes longer than the rings last. */
static void close_meanwhile(struct module_set *set, GArray *files)
{
	g_clear_pointer(&set->closer, g_thread_join);
	set->closer = g_thread_try_new("closer", close_all, files, NULL);
	if (!set->closer)
		close_all(files);
}

void module_set_visit_rows(struct module_set *set, const struct roll *roll)
{
	roll_keep(roll, CHUNK_STRINGS, &set->vdso_build_id);
	if (!roll_is_done(roll))
		return;
	renumber_sightings(set, roll);

	GArray *dropped = g_array_new(FALSE, FALSE, sizeof(int));
	__auto_type before = set->files_plus_one;

	memset(&set->files_plus_one, 0, sizeof(before));
	array_resize(&set->files_plus_one, set->recording->modules.count);
	for (uint32_t old = 1; old < before.count; old++) {
		int fd = before.items[old] - 1;
		uint32_t row = old;

		if (fd < 0)
			continue;
		roll_follow(roll, CHUNK_MODULES, &row);
		if (row)
			set->files_plus_one.items[row] = fd + 1;
		else
			g_array_append_val(dropped, fd);
	}
	array_free(&before);
	close_meanwhile(set, dropped);
}
