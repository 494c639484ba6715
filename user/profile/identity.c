#include "profile/identity.h"

#include <string.h>

uint32_t string_map_get(struct string_map *map, uint32_t string)
{
	if (!map->known.count)
		array_resize(&map->known, map->recording->strings.texts.count);
	if (string && !map->known.items[string])
		map->known.items[string] =
			pool_intern(map->strings, recording_text(map->recording, string));
	return map->known.items[string];
}

struct function_id identity_within_build(struct string_map *map, uint32_t function, uint32_t module)
{
	const struct function *row = &map->recording->names.functions.items[function];
	const struct module *owner =
		&map->recording->modules.items[function ? row->module : module];
	struct function_id id = { .name = string_map_get(map, row->name), .line = row->line };

	id.module = string_map_get(map, owner->path);
	id.file = string_map_get(map, row->file);
	return owner->kind == MODULE_CUT
		       ? (struct function_id){ .name = id.module, .is_marker = true }
		       : id;
}

struct full_name function_full_name(const struct recording *recording, uint32_t function)
{
	const struct function *row = &recording->names.functions.items[function];

	return (struct full_name){ .name = recording_text(recording, row->name),
				   .module = recording_text(
					   recording, recording->modules.items[row->module].path),
				   .file = recording_text(recording, row->file),
				   .line = row->line };
}

/* The modules of one name in all the recordings, and then those that it was renamed to. */
struct family {
	uint32_t name; /* the key */
	uint32_t shown;
	uint32_t head; /* the family that it has joined, or itself */
	bool is_file, heaviest;
	bool *present; /* in each recording */
	GHashTable *functions; /* their names' numbers */
};

typedef TABLE(struct family) family_table;

char *identity_stable_name(const char *name)
{
	static const char pattern[] =
		/* GCC's and LLVM's clones, bare or as the demangler prints them */
		"(\\.(isra|part|cold|constprop|lto_priv|localalias|llvm|__uniq|specialized)(\\.\\d+)*)+$"
		"| \\[clone [^]]*\\]"
		"|::h[0-9a-f]{16}(?=$|\\.)" /* Rust's hash */
		"|(?<=\\$\\$Lambda)(\\$\\d+)?[/.]0x[0-9a-f]+"; /* the JVM's hidden classes */
	static GRegex *made_up;

	if (!strpbrk(name, ".:$"))
		return g_strdup(name);
	if (g_once_init_enter(&made_up))
		g_once_init_leave(&made_up,
				  g_regex_new(pattern, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL));
	return g_regex_replace_literal(made_up, name, -1, 0, "", 0, NULL) ?: g_strdup(name);
}

static const char *module_name(const struct recording *recording, const struct module *module)
{
	if (module->kind == MODULE_JIT)
		return "[jit]";
	return basename(recording_text(recording, module->path));
}

/* For now, a map holds families for modules and names for functions. */
static void read_recording(struct identities *identities, family_table *families,
			   const struct recording *recording, unsigned run, uint32_t heaviest)
{
	struct identity_map *map = &identities->maps.items[run];

	map->modules = g_new(uint32_t, recording->modules.count);
	map->functions = g_new(uint32_t, recording->names.functions.count);
	for (uint32_t i = 0; i < recording->modules.count; i++) {
		const struct module *module = &recording->modules.items[i];
		uint32_t name = pool_intern(&identities->strings, module_name(recording, module));
		struct family fresh = { .name = name,
					.shown = name,
					.head = families->count,
					.is_file = module->kind == MODULE_FILE };

		map->modules[i] = table_intern_key(families, &fresh, sizeof(name));

		struct family *family = &families->items[map->modules[i]];

		if (!family->present) {
			family->present = g_new0(bool, identities->maps.count);
			family->functions = g_hash_table_new(NULL, NULL);
		}
		family->present[run] = true;
		family->heaviest |= i == heaviest;
	}
	for (uint32_t i = 0; i < recording->names.functions.count; i++) {
		const struct function *function = &recording->names.functions.items[i];
		g_autofree char *name =
			identity_stable_name(recording_text(recording, function->name));

		map->functions[i] = pool_intern(&identities->strings, name);
		/* Every binary has _start and _init. */
		if (*name && *name != '_')
			g_hash_table_add(families->items[map->modules[function->module]].functions,
					 GUINT_TO_POINTER(map->functions[i]));
	}
}

/* How likely it is that `later` is `earlier` under another name: 0 for not at all. */
static double likeness(const struct family *earlier, const struct family *later, unsigned runs)
{
	unsigned fewer =
		MIN(g_hash_table_size(earlier->functions), g_hash_table_size(later->functions));
	unsigned shared = 0;
	GHashTableIter names;

	if (!earlier->is_file || !later->is_file)
		return 0;
	for (unsigned run = 0; run < runs; run++)
		if (earlier->present[run] && later->present[run])
			return 0;
	g_hash_table_iter_init(&names, later->functions);
	for (void *name; g_hash_table_iter_next(&names, &name, NULL);)
		shared += g_hash_table_contains(earlier->functions, name);
	return (2 * shared >= fewer ? shared : 0) +
	       (earlier->heaviest && later->heaviest ? 0.5 : 0);
}

static void join_renamed(struct identities *identities, family_table *families)
{
	unsigned runs = identities->maps.count;

	for_each(later, families) {
		struct family *head = NULL;
		double best = 0;

		for (struct family *earlier = families->items; earlier < later; earlier++) {
			bool is_head = earlier == &families->items[earlier->head];
			double like = is_head ? likeness(earlier, later, runs) : 0;

			if (like > best) {
				best = like;
				head = earlier;
			}
		}
		if (!head)
			continue;

		g_autofree char *both =
			g_strdup_printf("%s -> %s", pool_text(&identities->strings, head->name),
					pool_text(&identities->strings, later->name));

		head->shown = pool_intern(&identities->strings, both);
		later->head = head->head;
		for (unsigned run = 0; run < runs; run++)
			head->present[run] |= later->present[run];
	}
}

static const char *last_parts(const char *path, unsigned count)
{
	const char *at = path + strlen(path);

	while (at > path && (at[-1] != '/' || --count))
		at--;
	return at;
}

/* With the last `parts` of its file's path. */
static struct identity full_identity(struct identities *identities,
				     const struct recording *recording, unsigned run, uint32_t i,
				     unsigned parts)
{
	const struct identity_map *map = &identities->maps.items[run];
	const struct function *function = &recording->names.functions.items[i];
	const char *file =
		parts ? last_parts(recording_text(recording, function->file), parts) : NULL;

	return (struct identity){ .module = map->modules[function->module],
				  .name = map->functions[i],
				  .file = pool_intern(&identities->strings, file) };
}

/* Beyond these, two paths are taken for spellings of one. */
enum { MOST_PATH_PARTS = 3 };

struct namesake {
	uint32_t module, name; /* the key */
	unsigned parts; /* of their files' paths, that tell those of this name apart */
};

typedef TABLE(struct namesake) namesake_table;
#define MODULE_AND_NAME offsetof(struct namesake, parts)

/*
 * A file's name tells functions apart only where it must, since functions move between files; and
 * its directories likewise. Returns whether some are alike in fewer `parts` but differ in all.
 */
static bool find_namesakes(struct identities *identities, const struct recording *recording,
			   unsigned run, unsigned parts, namesake_table *namesakes)
{
	TABLE(struct sighting {
		struct identity identity;
		uint32_t file;
	}) seen = { 0 };
	bool found = false;

	for (uint32_t i = 0; i < recording->names.functions.count; i++) {
		struct sighting own = { full_identity(identities, recording, run, i, parts - 1),
					recording->names.functions.items[i].file };

		if (!own.file)
			continue;

		uint32_t first = table_intern_key(&seen, &own, sizeof(own.identity));

		if (seen.items[first].file == own.file)
			continue;

		struct namesake key = { own.identity.module, own.identity.name };
		uint32_t row = table_intern_key(namesakes, &key, MODULE_AND_NAME);

		namesakes->items[row].parts = MAX(namesakes->items[row].parts, parts);
		found = true;
	}
	table_free(&seen);
	return found;
}

struct module_counts {
	const struct recording *recording;
	uint64_t *samples;
	uint32_t heaviest; /* of those that are files */
};

static void count_module(void *context, const struct hit *hit)
{
	struct module_counts *counts = context;
	uint32_t module = counts->recording->names.places.items[hit->location].module;

	counts->samples[module] += hit->sample.count;
	if (counts->recording->modules.items[module].kind == MODULE_FILE &&
	    (!counts->heaviest || counts->samples[module] > counts->samples[counts->heaviest]))
		counts->heaviest = module;
}

bool identities_init(struct identities *identities, const struct profile *profile, GError **error)
{
	unsigned count = profile->runs.count;
	bool read = true;
	family_table families = { 0 };
	namesake_table namesakes = { 0 };

	*identities = (struct identities){ 0 };
	pool_init(&identities->strings);
	array_push(&identities->functions, (struct identity){ 0 });
	array_resize(&identities->maps, count);
	for_each(run, &profile->runs) {
		g_autofree uint64_t *samples = g_new0(uint64_t, run->recording->modules.count);
		struct module_counts counts = { .recording = run->recording, .samples = samples };

		/* Only a module that another recording lacks can have been renamed. */
		if (read && count > 1)
			read = run_visit(run, profile->filter, GRAIN_POINTS, count_module, &counts,
					 error);
		read_recording(identities, &families, run->recording, run->number, counts.heaviest);
	}
	join_renamed(identities, &families);
	for (unsigned run = 0; run < count; run++) {
		uint32_t *modules = identities->maps.items[run].modules;

		for (uint32_t i = 0; i < profile_recording(profile, run)->modules.count; i++)
			modules[i] = families.items[families.items[modules[i]].head].shown;
		for (unsigned parts = 1; parts <= MOST_PATH_PARTS &&
					 find_namesakes(identities, profile_recording(profile, run),
							run, parts, &namesakes);)
			parts++;
	}
	for (unsigned run = 0; run < count; run++) {
		for (uint32_t i = 0; i < profile_recording(profile, run)->names.functions.count;
		     i++) {
			const struct recording *recording = profile_recording(profile, run);
			struct identity identity = full_identity(identities, recording, run, i, 0);
			struct namesake key = { identity.module, identity.name };
			uint32_t row = table_find_key(&namesakes, &key, MODULE_AND_NAME);

			if (row != TABLE_ABSENT)
				identity = full_identity(identities, recording, run, i,
							 namesakes.items[row].parts);
			identities->maps.items[run].functions[i] =
				table_intern(&identities->functions, identity);
		}
	}
	for_each(family, &families) {
		g_free(family->present);
		g_hash_table_unref(family->functions);
	}
	table_free(&families);
	table_free(&namesakes);
	return read;
}

void identities_free(struct identities *identities)
{
	for_each(map, &identities->maps) {
		g_free(map->modules);
		g_free(map->functions);
	}
	array_free(&identities->maps);
	table_free(&identities->functions);
	table_free(&identities->pairings);
	pool_free(&identities->strings);
}

uint32_t identity_across_builds(struct identities *identities, unsigned run, uint32_t function,
				uint32_t module)
{
	const struct identity_map *map = &identities->maps.items[run];

	if (function)
		return map->functions[function];
	return table_intern(&identities->functions,
			    (struct identity){ .module = map->modules[module] });
}

uint32_t identity_pair_off(struct identities *identities, const struct recording *recording,
			   unsigned run, uint32_t function)
{
	const struct function *row = &recording->names.functions.items[function];
	struct pairing key = { .identity = identity_across_builds(identities, run, function, 0),
			       .address = row->name ? 0 : row->line,
			       .name = pool_intern(&identities->strings,
						   recording_text(recording, row->name)) };

	for (;; key.ordinal++) {
		uint32_t at = table_intern_key(&identities->pairings, &key,
					       offsetof(struct pairing, taken_by));

		if (identities->pairings.items[at].taken_by != run + 1) {
			identities->pairings.items[at].taken_by = run + 1;
			return at;
		}
	}
}

bool identity_same_code(const struct names *names, const struct body *body,
			const struct names *other_names, const struct body *other)
{
	return body->code_size && body->code_size == other->code_size &&
	       !memcmp(names->code.items + body->code, other_names->code.items + other->code,
		       body->code_size);
}
