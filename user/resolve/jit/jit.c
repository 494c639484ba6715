#include "resolve/jit/jit.h"

#include "base/clock.h"
#include "base/parallel.h"
#include "machine/jit_files.h"
#include "resolve/jit/jit_image.h"
#include "resolve/sources.h"
#include "store/writer.h"
#include "system/file.h"
#include "system/host.h"

static void add_file(struct recording *recording, const struct search_paths *search,
		     struct side_file file, const char *path)
{
	AUTO_CLOSE int fd = jit_file_open(&recording->info, search, path);
	g_autoptr(GBytes) contents = guarded_read(fd, MOST_SIDE_FILE_BYTES);

	file.contents = contents;
	file.author = author_of_file(fd);
	side_files_add(&recording->side_files, &file);
}

/* A later program with the same pid has overwritten or added to the files. */
static bool was_last_with_its_pid(const struct recording *recording, const struct process *process)
{
	for_each(other, &recording->processes)
		if (other->pid == process->pid && other->start > process->start)
			return false;
	return true;
}

/* For a perf.data, or a killed recording that saved none: the side files that are still there. */
static void find_leftovers(struct recording *recording, const struct search_paths *search,
			   uint32_t row)
{
	const struct process *process =
		&recording->processes.items[recording->modules.items[row].process];
	g_autofree char *map = g_strdup_printf("/tmp/perf-%u.map", process->pid);
	struct side_file file = { .module = row, .kind = SIDE_PERF_MAP, .until = UINT64_MAX };
	uint32_t pid;

	if (!was_last_with_its_pid(recording, process))
		return;
	add_file(recording, search, file, map);
	file.kind = SIDE_JITDUMP;
	for_each(module, &recording->modules)
		if (is_jitdump_path(recording_text(recording, module->path), &pid) &&
		    pid == process->pid)
			add_file(recording, search, file, recording_text(recording, module->path));
}

struct opening {
	const struct recording *recording;
	struct jit_image **images;
	bool timed;
};

static void open_image(void *context, uint32_t module)
{
	const struct opening *opening = context;
	struct jit_image *jit = NULL;

	if (opening->recording->modules.items[module].kind != MODULE_JIT)
		return;
	for_each(file, &opening->recording->side_files) {
		if (file->module != module)
			continue;
		jit = jit ?: jit_image_new();
		jit->image.author = author_of_both(jit->image.author, file->author);
		catalogue_add(&jit->catalogue, file, opening->timed);
		if (file->kind == SIDE_NETTRACE)
			jit->lines.root = file->root;
	}
	if (jit)
		jit_image_seal(jit);
	opening->images[module] = jit;
}

/* A return address is named by the byte before it. */
static struct versions location_versions(struct jit_image *jit, const struct location *location)
{
	return catalogue_versions(&jit->catalogue,
				  location->offset - !!(location->flags & LOCATION_RETURN));
}

/* A sample's time is rounded down to this, and code may run as soon as it is announced. */
#define TIME_STEP (10 * MICROSECOND)

struct splitter {
	struct recording *recording;
	struct jit_image *const *images;
	uint64_t origin;
	/* For the rows that were there at first: whether it, or any caller, depends on the time. */
	bool *unsettled_locations, *unsettled_calls;
	ARRAY(uint32_t) frames;
	bool has_unknown;
};

static uint32_t location_then(struct splitter *splitter, uint32_t row, uint64_t time)
{
	if (!splitter->unsettled_locations[row])
		return row;

	struct location location = splitter->recording->locations.items[row];
	struct jit_image *jit = splitter->images[location.module];
	struct versions versions = location_versions(jit, &location);
	uint32_t version = catalogue_version_at(&jit->catalogue, versions, time);

	splitter->has_unknown |= version == VERSION_UNKNOWN;
	location.version =
		version == VERSION_UNKNOWN ? VERSION_UNKNOWN : versions.count - 1 - version;
	return table_intern(&splitter->recording->locations, location);
}

static uint32_t stack_then(struct splitter *splitter, uint32_t stack, uint64_t time)
{
	__auto_type calls = &splitter->recording->calls;

	for (; splitter->unsettled_calls[stack]; stack = calls->items[stack].caller)
		array_push(&splitter->frames, calls->items[stack].location);
	while (splitter->frames.count) {
		uint32_t location = splitter->frames.items[--splitter->frames.count];
		struct call call = { .caller = stack,
				     .location = location_then(splitter, location, time) };

		stack = table_intern(calls, call);
	}
	return stack;
}

static void split_sample(void *context, struct sample *sample)
{
	struct splitter *splitter = context;
	struct point point = splitter->recording->points.items[sample->point];
	uint64_t time = splitter->origin + sample->time + TIME_STEP;

	if (splitter->unsettled_locations[point.location] ||
	    splitter->unsettled_locations[point.from]) {
		point.location = location_then(splitter, point.location, time);
		point.from = location_then(splitter, point.from, time);
		sample->point = table_intern(&splitter->recording->points, point);
	}
	sample->stack = stack_then(splitter, sample->stack, time);
}

/*
 * Tells apart the samples of different code that was at one address at different times, by
 * rewriting them, if any location needs it.
 */
static bool split_versions(struct recording *recording, struct jit_image *const *images,
			   GError **error)
{
	g_autofree bool *locations = g_new0(bool, recording->locations.count);
	g_autofree bool *calls = g_new0(bool, recording->calls.count);
	struct splitter splitter = { .recording = recording,
				     .images = images,
				     .origin = recording->info.origin,
				     .unsettled_locations = locations,
				     .unsettled_calls = calls };
	bool needed = false;

	for (uint32_t i = 1; i < recording->locations.count; i++) {
		const struct location *location = &recording->locations.items[i];
		struct jit_image *jit = images[location->module];

		needed |= locations[i] = jit && location_versions(jit, location).count > 1;
	}
	for (uint32_t i = 1; needed && i < recording->calls.count; i++)
		calls[i] = locations[recording->calls.items[i].location] ||
			   calls[recording->calls.items[i].caller];

	bool done = !needed || writer_rewrite(recording, split_sample, &splitter, error);

	if (splitter.has_unknown)
		note_add(
			recording, "jit",
			"Some JIT code has no name because other code took its address at about that time, and a perf map does not say when. 'sepctl record --jit-env' gets the times from Node, and --java-agent from Java.");
	array_free(&splitter.frames);
	return done;
}

/* The module that has an assembly's precompiled code, if any has. `path` may be a bare name. */
static uint32_t assembly_module(struct recording *recording, GHashTable *known, const char *path)
{
	uint32_t string = recording_string(recording, path);
	uint32_t row = GPOINTER_TO_UINT(g_hash_table_lookup(known, GUINT_TO_POINTER(string)));

	for (uint32_t i = 1; !row && i < recording->modules.count; i++) {
		const struct module *module = &recording->modules.items[i];

		if (module->kind == MODULE_FILE &&
		    (module->path == string ||
		     !strcmp(basename(recording_text(recording, module->path)), path)))
			row = i;
	}
	row = row ?: table_intern(&recording->modules, (struct module){ MODULE_FILE, string });
	g_hash_table_insert(known, GUINT_TO_POINTER(string), GUINT_TO_POINTER(row));
	return row;
}

/* Returns whether the name of any location is a guess. */
static bool assign_modules(struct recording *recording, struct jit_image *const *images)
{
	g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
	bool guessed = false;

	for_each(location, &recording->locations) {
		struct jit_image *jit = images[location->module];
		struct versions versions =
			jit ? location_versions(jit, location) : (struct versions){ 0 };

		guessed |= versions.is_guess;
		if (location->version >= versions.count)
			continue;

		uint32_t row = versions.rows[versions.count - 1 - location->version];
		struct jit_body *body = jit_image_body(jit, row);

		if (body->name.module)
			body->module = assembly_module(recording, known, body->name.module);
	}
	return guessed;
}

static void note_damage(struct recording *recording, const jit_images *images)
{
	for (uint32_t module = 0; module < images->count; module++) {
		const struct jit_image *jit = images->items[module];
		uint32_t pid =
			recording->processes.items[recording->modules.items[module].process].pid;

		if (jit && jit->catalogue.has_unreadable_file)
			note_add(
				recording, "jit",
				"A jitdump or EventPipe stream of process %u is damaged or of an unknown version, and was not used.",
				pid);
		if (jit && jit->catalogue.torn_at)
			note_add(
				recording, "jit",
				"A jitdump breaks off, so the newest JIT code may lack lines, assembly or names. Node writes the end of its own only when it exits by itself or by process.exit().");
	}
}

bool jit_images_read(jit_images *images, struct recording *recording,
		     const struct search_paths *search, GError **error)
{
	struct opening opening = { .recording = recording, .timed = !recording->info.other_clock };

	if (recording->named)
		return true;
	for (uint32_t row = 1; !recording->has_side_files && row < recording->modules.count; row++)
		if (recording->modules.items[row].kind == MODULE_JIT)
			find_leftovers(recording, search, row);
	if (!recording->side_files.count)
		return true;
	array_resize(images, recording->modules.count);
	opening.images = images->items;
	parallel_for(images->count, open_image, &opening);
	note_damage(recording, images);
	if (!split_versions(recording, images->items, error))
		return false;
	if (assign_modules(recording, images->items))
		note_add(
			recording, "jit",
			"Entries for sampled JIT code overlap and have no usable times, so the later entry names all samples there. %s",
			opening.timed
				? "A jitdump, unlike a perf map, would tell them apart."
				: "A jitdump and `perf record -k mono` would tell them apart.");
	return true;
}

struct image *jit_images_take(const jit_images *images, uint32_t module,
			      const struct search_paths *search)
{
	struct jit_image *jit =
		module < images->count ? g_steal_pointer(&images->items[module]) : NULL;

	if (!jit)
		return NULL;
	jit->lines.search = search;
	return &jit->image;
}

static bool has_module(int root, const char *path, const struct module *module)
{
	AUTO_CLOSE int handle = guarded_find(root, path);
	struct stat status;

	return !fstat(handle, &status) && status.st_ino == module->inode;
}

int jit_root_of(const struct recording *recording, const struct module *module)
{
	for_each(file, &recording->side_files)
		if (file->root >= 0 &&
		    has_module(file->root, recording_text(recording, module->path), module))
			return file->root;
	return -1;
}

void jit_images_close(jit_images *images)
{
	for_each(jit, images)
		if (*jit)
			(*jit)->image.ops->close(&(*jit)->image);
	array_free(images);
}
