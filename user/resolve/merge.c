#include "resolve/merge.h"

#include "dwarf/position.h"
#include "store/writer.h"

void merge_begin(struct merge *merge, struct recording *to, const struct names *from,
		 const struct pool *from_strings)
{
	*merge = (struct merge){
		.to = to,
		.from = from,
		.from_strings = from_strings,
		.strings = g_new0(uint32_t, from_strings->texts.count),
		.functions = g_new0(uint32_t, from->functions.count),
		.scopes = g_new0(uint32_t, from->scopes.count),
		.bodies = g_new0(uint32_t, from->bodies.count),
	};
}

void merge_end(struct merge *merge)
{
	g_free(merge->strings);
	g_free(merge->functions);
	g_free(merge->scopes);
	g_free(merge->bodies);
}

static uint32_t merge_string(struct merge *merge, uint32_t string)
{
	if (string && !merge->strings[string])
		merge->strings[string] =
			pool_intern(&merge->to->strings, pool_text(merge->from_strings, string));
	return merge->strings[string];
}

static uint32_t merge_function(struct merge *merge, uint32_t row)
{
	struct function function = merge->from->functions.items[row];

	if (!row || merge->functions[row])
		return merge->functions[row];
	function.name = merge_string(merge, function.name);
	function.file = merge_string(merge, function.file);
	return merge->functions[row] = table_intern(&merge->to->names.functions, function);
}

static uint32_t merge_scope(struct merge *merge, uint32_t row)
{
	const struct scope *scopes = merge->from->scopes.items;

	/* Callers first. No recursion, since a file may hold a chain of any length. */
	while (row && !merge->scopes[row]) {
		uint32_t outer = row;

		while (scopes[outer].inlined_at && !merge->scopes[scopes[outer].inlined_at])
			outer = scopes[outer].inlined_at;

		struct scope scope = scopes[outer];

		scope.function = merge_function(merge, scope.function);
		scope.file = merge_string(merge, scope.file);
		scope.inlined_at = merge->scopes[scope.inlined_at];
		merge->scopes[outer] = table_intern(&merge->to->names.scopes, scope);
		if (!merge->scopes[outer])
			break;
	}
	return merge->scopes[row];
}

/* Gives a body of the recording the bytes of one of these. */
static void merge_code(struct merge *merge, const struct body *from, struct body *to)
{
	struct names *names = &merge->to->names;

	if (!from->code_size)
		return;
	to->code = names->code.count;
	to->code_size = from->code_size;
	array_append(&names->code, merge->from->code.items + from->code, from->code_size);
}

static uint32_t merge_body(struct merge *merge, uint32_t row)
{
	const struct body *from = &merge->from->bodies.items[row];
	struct names *names = &merge->to->names;
	struct body body = *from;

	if (!row || merge->bodies[row])
		return merge->bodies[row];
	body.function = merge_function(merge, body.function);
	body.symbol = merge_string(merge, body.symbol);
	body.tier = merge_string(merge, body.tier);
	body.first_line = body.line_count ? names->lines.count : 0;
	for (uint32_t i = 0; i < body.line_count; i++) {
		struct line line = merge->from->lines.items[from->first_line + i];

		line.scope = merge_scope(merge, line.scope);
		array_push(&names->lines, line);
	}
	merge_code(merge, from, &body);
	array_push(&names->bodies, body);
	return merge->bodies[row] = names->bodies.count - 1;
}

struct place merge_place(struct merge *merge, uint32_t row)
{
	struct place place = merge->from->places.items[row];

	place.body = merge_body(merge, place.body);
	place.scope = merge_scope(merge, place.scope);
	place.reason = merge_string(merge, place.reason);
	return place;
}

static void merge_label(struct merge *merge, const struct label *label)
{
	array_push(&merge->to->names.labels, (struct label){ label->address, label->module,
							     merge_string(merge, label->name) });
}

void merge_tables(struct merge *merge, bool sources_only)
{
	const struct names *from = merge->from;

	for (uint32_t i = 1; !sources_only && i < from->bodies.count; i++)
		merge_body(merge, i);
	for (uint32_t i = 1; !sources_only && i < from->labels.count; i++)
		merge_label(merge, &from->labels.items[i]);
	for (uint32_t i = 1; i < from->source_files.count; i++) {
		struct source_file file = from->source_files.items[i];

		file.path = merge_string(merge, file.path);
		file.hash = merge_string(merge, file.hash);
		array_push(&merge->to->names.source_files, file);
	}
}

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
	return (struct body_key){ .address = body->address,
				  .module = names->functions.items[body->function].module,
				  .row = body - names->bodies.items };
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

	array_resize(&present, 1); /* the key of row 0 */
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
	g_assert(present.items); /* row 0 at least */
	for_each(file, &earlier->names.source_files) {
		struct source_file key = { .path = file->path, .module = file->module };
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
	struct blame_run run = { .first = list->first, .end = list->first };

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
	struct blame_run before = { .first = names->blames.items + 1,
				    .end = names->blames.items + names->blames.count };
	struct blame_run now = { .first = fresh.items + 1, .end = fresh.items + fresh.count };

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
