#include "resolve/earlier.h"

#include "dwarf/position.h"
#include "store/writer.h"

void earlier_take(struct earlier *earlier, struct recording *recording)
{
	if (!recording->named)
		recording_forget_names(recording);
	*earlier = (struct earlier){ .names = recording->names,
				     .kept = g_new0(bool, recording->modules.count) };
	names_init(&recording->names);
	recording->named = false;
	merge_begin(&earlier->merge, recording, &earlier->names, &recording->strings);
}

void earlier_free(struct earlier *earlier)
{
	merge_end(&earlier->merge);
	names_free(&earlier->names);
	g_free(earlier->kept);
}

uint64_t place_worth(const struct names *names, const struct place *place)
{
	const struct scope *scope = &names->scopes.items[place->scope];
	uint64_t worth = !!place->body + 4 * (place->body && !place->reason) + 2 * !!scope->file;

	for (unsigned depth = 0; scope->inlined_at && depth < MOST_INLINE_DEPTH; depth++) {
		scope = &names->scopes.items[scope->inlined_at];
		worth++;
	}
	return worth;
}

struct body_key {
	uint64_t address;
	uint32_t module, row;
};

static struct body_key key_of(const struct names *names, const struct body *body)
{
	return (struct body_key){ body->address, names->functions.items[body->function].module,
				  body - names->bodies.items };
}

/* A debug file knows a kernel function's size; the running kernel counted its padding too. */
static void restore_bytes(struct earlier *earlier, struct body from, struct body *to)
{
	from.code_size = MIN(from.code_size, to->size);
	if (!to->code_size)
		merge_code(&earlier->merge, &from, to);
}

static void restore_code(struct earlier *earlier)
{
	struct names *names = &earlier->merge.to->names;
	TABLE(struct body_key) present = { 0 };

	for_each(body, &names->bodies) {
		struct body_key key = key_of(names, body);

		table_intern_key(&present, &key, offsetof(struct body_key, row));
	}
	for_each(body, &earlier->names.bodies) {
		struct body_key key = key_of(&earlier->names, body);
		uint32_t found = table_find_key(&present, &key, offsetof(struct body_key, row));

		if (earlier->kept[key.module])
			merge_body(&earlier->merge, key.row);
		else if (found != TABLE_ABSENT)
			restore_bytes(earlier, *body,
				      &names->bodies.items[present.items[found].row]);
	}
	table_free(&present);
}

static void restore_labels(struct earlier *earlier, const bool *readable)
{
	for_each(label, &earlier->names.labels)
		if (label->name && (earlier->kept[label->module] || !readable[label->module]))
			merge_label(&earlier->merge, label);
}

/* The earlier hash was taken nearer to the run, so it wins. */
static void restore_sources(struct earlier *earlier)
{
	__auto_type files = &earlier->merge.to->names.source_files;
	TABLE(struct source_file) present = { 0 };

	for_each(file, files)
		array_push(&present, (struct source_file){ file->path, .module = file->module });
	for_each(file, &earlier->names.source_files) {
		struct source_file key = { file->path, .module = file->module };
		uint32_t found = table_find_key(&present, &key, sizeof(key));

		if (found == TABLE_ABSENT)
			array_push(files, *file);
		else if (file->hash)
			files->items[found].hash = file->hash;
	}
	table_free(&present);
}

struct blame_run {
	const struct blame *first, *end;
};

/* Takes the blames of one point from the front of a list. */
static struct blame_run take_run(struct blame_run *list, uint32_t point)
{
	struct blame_run run = { list->first, list->first };

	while (run.end < list->end && run.end->point == point)
		run.end++;
	list->first = run.end;
	return run;
}

static bool can_be_redone(const struct earlier *earlier, const bool *readable, uint32_t location)
{
	uint32_t module = earlier->merge.to->locations.items[location].module;

	return readable[module] && !earlier->kept[module];
}

static void restore_blames(struct earlier *earlier, const bool *readable)
{
	struct recording *recording = earlier->merge.to;
	const struct names *names = &earlier->names;
	__auto_type fresh = recording->names.blames;
	__auto_type blames = &recording->names.blames;
	struct blame_run before = { names->blames.items + 1,
				    names->blames.items + names->blames.count };
	struct blame_run now = { fresh.items + 1, fresh.items + fresh.count };

	memset(blames, 0, sizeof(*blames));
	array_resize(blames, 1);
	for (uint32_t point = 1; point < recording->points.count; point++) {
		struct blame_run old = take_run(&before, point), run = take_run(&now, point);
		bool redone =
			run.first < run.end &&
			can_be_redone(earlier, readable, recording->points.items[point].location);

		for (const struct blame *blame = old.first; blame < old.end; blame++)
			redone &= can_be_redone(earlier, readable, blame->location);
		if (!redone && old.first < old.end)
			run = old;
		for (; run.first < run.end; run.first++)
			array_push(blames, *run.first);
	}
	array_free(&fresh);
}

void earlier_restore(struct earlier *earlier, const bool *readable)
{
	if (earlier->names.places.count <= 1)
		return;
	restore_code(earlier);
	restore_labels(earlier, readable);
	restore_sources(earlier);
	restore_blames(earlier, readable);
}
