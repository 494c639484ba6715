#include "resolve/jit/jit.h"

#include "base/parallel.h"
#include "resolve/jit/leftovers.h"
#include "resolve/jit/versions.h"
#include "resolve/source_rights.h"
#include "store/facts.h"
#include "system/file.h"
#include "system/safe_open.h"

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
		struct tenants tenants =
			jit ? location_tenants(jit, location) : (struct tenants){ 0 };

		guessed |= tenants.is_guess;
		if (location->version >= tenants.count)
			continue;

		uint32_t row = tenants.rows[tenants.count - 1 - location->version];
		const char *assembly = jit_image_assembly(jit, row);

		if (assembly)
			jit_image_set_module(jit, row, assembly_module(recording, known, assembly));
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

bool jit_images_open(jit_images *images, struct recording *recording, GError **error)
{
	struct opening opening = { recording, .timed = !fact_number(recording, "other_clock") };

	if (recording->named)
		return true;
	if (!recording->has_side_files)
		jit_find_leftovers(recording);
	if (!recording->side_files.count)
		return true;
	array_resize(images, recording->modules.count);
	opening.images = images->items;
	parallel_for(images->count, open_image, &opening);
	note_damage(recording, images);
	if (!jit_split_versions(recording, images->items, error))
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
