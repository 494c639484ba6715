#include "store/schema.h"

#include "system/cpus.h"

#define FIELD(type, name, ...)                                                                \
	{                                                                                     \
		offsetof(struct type, name), sizeof(((struct type *)NULL)->name), __VA_ARGS__ \
	}
#define TEXT .refers_to = CHUNK_STRINGS
#define ROW(kind) .refers_to = CHUNK_##kind
#define STEPS .differences = true

static const struct field event_type_fields[] = {
	FIELD(event_type, name, TEXT),
	FIELD(event_type, unit, .limit = UNIT_BYTES + 1),
	FIELD(event_type, kind, .limit = EVENT_KINDS),
	FIELD(event_type, cause, .limit = CAUSE_EXACT + 1),
};
static const struct field process_fields[] = {
	FIELD(process, start, STEPS),  FIELD(process, pid, STEPS),
	FIELD(process, name, TEXT),    FIELD(process, parent, ROW(PROCESSES)),
	FIELD(process, serial, STEPS),
};
static const struct field thread_fields[] = {
	FIELD(thread, process, ROW(PROCESSES), STEPS),
	FIELD(thread, tid, STEPS),
	FIELD(thread, name, TEXT),
};
static const struct field module_fields[] = {
	FIELD(module, kind, .limit = MODULE_CUT + 1),
	FIELD(module, path, TEXT),
	FIELD(module, build_id, TEXT),
	FIELD(module, process, ROW(PROCESSES)),
	FIELD(module, size),
	FIELD(module, modified),
	FIELD(module, inode),
	FIELD(module, digest),
	FIELD(module, changed),
};
static const struct field location_fields[] = {
	FIELD(location, offset),
	FIELD(location, module, ROW(MODULES)),
	FIELD(location, flags),
	FIELD(location, version),
};
static const struct field call_fields[] = {
	FIELD(call, caller, ROW(CALLS), STEPS),
	FIELD(call, location, ROW(LOCATIONS)),
};
static const struct field point_fields[] = {
	FIELD(point, event_type, ROW(EVENT_TYPES)),
	FIELD(point, location, ROW(LOCATIONS), STEPS),
	FIELD(point, from, ROW(LOCATIONS)),
	FIELD(point, flags),
	FIELD(point, registers_at_ip),
};
static const struct field detail_fields[] = {
	FIELD(detail, system_call, TEXT),
	FIELD(detail, waker, ROW(THREADS)),
	FIELD(detail, size_class, .limit = 66),
	FIELD(detail, data, ROW(LOCATIONS)),
	FIELD(detail, latency),
	FIELD(detail, level, .limit = LEVEL_REMOTE + 1),
	FIELD(detail, is_store),
};
static const struct field sample_fields[] = {
	FIELD(sample, point, ROW(POINTS)),
	FIELD(sample, stack, ROW(CALLS)),
	FIELD(sample, thread, ROW(THREADS)),
	FIELD(sample, cpu, .limit = MOST_CPUS),
	FIELD(sample, mark, TEXT),
	FIELD(sample, detail, ROW(DETAILS)),
	FIELD(sample, count),
	FIELD(sample, weight, STEPS),
	FIELD(sample, time, STEPS),
};
static const struct field total_fields[] = {
	FIELD(sample, point, ROW(POINTS), STEPS),
	FIELD(sample, stack, ROW(CALLS)),
	FIELD(sample, thread, ROW(THREADS)),
	FIELD(sample, cpu, .limit = MOST_CPUS),
	FIELD(sample, mark, TEXT),
	FIELD(sample, detail, ROW(DETAILS)),
	FIELD(sample, count),
	FIELD(sample, weight),
};
static const struct field code_fields[] = { { .size = 1 } };
static const struct field function_fields[] = {
	FIELD(function, name, TEXT, STEPS),
	FIELD(function, module, ROW(MODULES)),
	FIELD(function, file, TEXT),
	FIELD(function, line),
};
static const struct field scope_fields[] = {
	FIELD(scope, function, ROW(FUNCTIONS), STEPS),
	FIELD(scope, file, TEXT),
	FIELD(scope, line, STEPS),
	FIELD(scope, inlined_at, ROW(SCOPES), STEPS),
	FIELD(scope, flags),
};
static const struct field line_fields[] = {
	FIELD(line, offset, STEPS),
	FIELD(line, scope, ROW(SCOPES), STEPS),
};
static const struct field body_fields[] = {
	FIELD(body, address, STEPS),
	FIELD(body, size),
	FIELD(body, function, ROW(FUNCTIONS), STEPS),
	FIELD(body, symbol, TEXT, STEPS),
	FIELD(body, tier, TEXT),
	FIELD(body, code, STEPS),
	FIELD(body, code_size),
	FIELD(body, first_line, STEPS),
	FIELD(body, line_count),
	FIELD(body, is_32_bit, .limit = 2),
};
static const struct field place_fields[] = {
	FIELD(place, address),		 FIELD(place, module, ROW(MODULES)),
	FIELD(place, body, ROW(BODIES)), FIELD(place, scope, ROW(SCOPES)),
	FIELD(place, reason, TEXT),
};
static const struct field blame_fields[] = {
	FIELD(blame, point, ROW(POINTS), STEPS),       FIELD(blame, location, ROW(LOCATIONS)),
	FIELD(blame, share, .limit = BLAME_WHOLE + 1), FIELD(blame, flags),
	FIELD(blame, enters_call, ROW(LOCATIONS)),
};
static const struct field source_file_fields[] = {
	FIELD(source_file, path, TEXT),
	FIELD(source_file, hash, TEXT),
	FIELD(source_file, module, ROW(MODULES)),
};
static const struct field label_fields[] = {
	FIELD(label, address, STEPS),
	FIELD(label, module, ROW(MODULES)),
	FIELD(label, name, TEXT),
};

#define STORED(member, fields)                                                     \
	{                                                                          \
		offsetof(struct recording, member),                                \
			sizeof(*((struct recording *)NULL)->member.items), fields, \
			G_N_ELEMENTS(fields)                                       \
	}

static const struct schema schemas[CHUNK_KINDS] = {
	[CHUNK_EVENT_TYPES] = STORED(event_types, event_type_fields),
	[CHUNK_PROCESSES] = STORED(processes, process_fields),
	[CHUNK_THREADS] = STORED(threads, thread_fields),
	[CHUNK_MODULES] = STORED(modules, module_fields),
	[CHUNK_LOCATIONS] = STORED(locations, location_fields),
	[CHUNK_CALLS] = STORED(calls, call_fields),
	[CHUNK_POINTS] = STORED(points, point_fields),
	[CHUNK_DETAILS] = STORED(details, detail_fields),
	[CHUNK_SAMPLES] = { 0, sizeof(struct sample), sample_fields, G_N_ELEMENTS(sample_fields) },
	[CHUNK_CODE] = STORED(names.code, code_fields),
	[CHUNK_FUNCTIONS] = STORED(names.functions, function_fields),
	[CHUNK_SCOPES] = STORED(names.scopes, scope_fields),
	[CHUNK_LINES] = STORED(names.lines, line_fields),
	[CHUNK_BODIES] = STORED(names.bodies, body_fields),
	[CHUNK_PLACES] = STORED(names.places, place_fields),
	[CHUNK_BLAMES] = STORED(names.blames, blame_fields),
	[CHUNK_SOURCE_FILES] = STORED(names.source_files, source_file_fields),
	[CHUNK_LABELS] = STORED(names.labels, label_fields),
	[CHUNK_TOTALS] = { 0, sizeof(struct sample), total_fields, G_N_ELEMENTS(total_fields) },
};

const struct schema *schema_of(enum chunk_kind kind)
{
	return kind < CHUNK_KINDS && schemas[kind].fields ? &schemas[kind] : NULL;
}

struct any_array *schema_array(const struct recording *recording, enum chunk_kind kind)
{
	if (kind >= CHUNK_KINDS || !schemas[kind].array_offset)
		return NULL;
	return (void *)((char *)recording + schemas[kind].array_offset);
}

void schema_resize(struct recording *recording, enum chunk_kind kind, size_t count)
{
	struct any_array *array = schema_array(recording, kind);
	uint32_t used = array->count, capacity = array->capacity;
	void *items =
		array_set_count(array->items, &used, &capacity, count, schemas[kind].row_size);

	*array = (struct any_array){ items, used, capacity };
}

bool schema_rows_are_sound(const struct recording *recording, enum chunk_kind kind,
			   const void *rows, size_t count)
{
	const struct schema *schema = &schemas[kind];
	bool sound = true;

	for (const struct field *field = schema->fields;
	     field < schema->fields + schema->field_count; field++) {
		uint64_t limit = field->limit;
		/* A table refers to its own earlier rows only, so that no chain is a loop. */
		bool grows = field->refers_to == kind;
		const char *at = (const char *)rows + field->offset;

		if (field->refers_to == CHUNK_STRINGS)
			limit = recording->strings.texts.count;
		else if (field->refers_to)
			limit = schema_array(recording, field->refers_to)->count;
		for (size_t i = 0; limit && i < count; i++, limit += grows, at += schema->row_size)
			sound &= field_load(at, field->size) < limit;
	}
	return sound;
}

static bool blames_are_sound(const struct names *names)
{
	uint32_t point = 0;
	uint64_t shares = BLAME_WHOLE;

	for (uint32_t i = 1; i < names->blames.count; i++) {
		const struct blame *blame = &names->blames.items[i];

		if (blame->point != point) {
			if (blame->point < point || shares != BLAME_WHOLE)
				return false;
			point = blame->point;
			shares = 0;
		}
		shares += blame->share;
	}
	return shares == BLAME_WHOLE;
}

bool schema_names_are_sound(const struct recording *recording)
{
	const struct names *names = &recording->names;

	for_each(body, &names->bodies)
		if ((uint64_t)body->code + body->code_size > names->code.count ||
		    (uint64_t)body->first_line + body->line_count > names->lines.count)
			return false;
	return names->places.count == recording->locations.count && blames_are_sound(names);
}
