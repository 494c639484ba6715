#include "store/schema.h"

#include "system/cpus.h"

#define FIELD(type, name, ...)                                                                \
	{                                                                                     \
		offsetof(struct type, name), sizeof(((struct type *)NULL)->name), __VA_ARGS__ \
	}
#define TEXT .refers_to = CHUNK_STRINGS
#define ROW(kind) .refers_to = CHUNK_##kind
#define STEPS .differences = true
#define ENUM(last, otherwise) .limit = (last) + 1, .may_grow = true, .unknown = (otherwise)

static const struct field event_type_fields[] = {
	FIELD(event_type, name, TEXT),
	FIELD(event_type, unit, ENUM(UNIT_BYTES, UNIT_EVENTS)),
	FIELD(event_type, kind, ENUM(KIND_UNKNOWN, KIND_UNKNOWN)),
	FIELD(event_type, cause, ENUM(CAUSE_EXACT, CAUSE_EXACT)),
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
	FIELD(module, kind, ENUM(MODULE_INTERPRETED, MODULE_UNKNOWN)),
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
	FIELD(detail, level, ENUM(LEVEL_REMOTE, LEVEL_UNKNOWN)),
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
static const struct field series_fields[] = {
	FIELD(time_series, name, TEXT),
	FIELD(time_series, unit, TEXT),
};
static const struct field value_fields[] = {
	FIELD(timed_value, time, STEPS),
	FIELD(timed_value, series, ROW(SERIES)),
	FIELD(timed_value, value, STEPS),
};
static const struct field interpreted_frame_fields[] = {
	FIELD(interpreted_frame, location, ROW(LOCATIONS), STEPS),
	FIELD(interpreted_frame, function, TEXT),
	FIELD(interpreted_frame, file, TEXT),
	FIELD(interpreted_frame, line),
};
static const struct field replaced_code_fields[] = {
	FIELD(replaced_code, module, ROW(MODULES)),
	FIELD(replaced_code, start),
	FIELD(replaced_code, end),
};
static const struct field branch_fields[] = {
	FIELD(taken_branch, from),
	FIELD(taken_branch, to),
	FIELD(taken_branch, from_module, ROW(MODULES)),
	FIELD(taken_branch, to_module, ROW(MODULES)),
};
static const struct field step_fields[] = {
	FIELD(branch_step, older, ROW(STEPS), STEPS),
	FIELD(branch_step, branch, ROW(BRANCHES)),
	FIELD(branch_step, cycles),
	FIELD(branch_step, flags),
};
static const struct field path_fields[] = {
	FIELD(branch_path, time, STEPS),
	FIELD(branch_path, event_type, ROW(EVENT_TYPES)),
	FIELD(branch_path, location, ROW(LOCATIONS)),
	FIELD(branch_path, step, ROW(STEPS), STEPS),
	FIELD(branch_path, samples),
	FIELD(branch_path, overrun),
};
static const struct field branch_count_fields[] = {
	FIELD(branch_count, event_type, ROW(EVENT_TYPES)),
	FIELD(branch_count, branch, ROW(BRANCHES), STEPS),
	FIELD(branch_count, count),
	FIELD(branch_count, mispredicts),
};
static const struct field range_count_fields[] = {
	FIELD(range_count, event_type, ROW(EVENT_TYPES)),
	FIELD(range_count, entry, ROW(BRANCHES), STEPS),
	FIELD(range_count, exit, ROW(BRANCHES), STEPS),
	FIELD(range_count, count),
	FIELD(range_count, cycles),
};
static const struct field measurement_fields[] = {
	FIELD(measurement, to, STEPS),
	FIELD(measurement, from, STEPS),
	FIELD(measurement, length),
	FIELD(measurement, picoseconds),
	FIELD(measurement, benchmark, TEXT),
	FIELD(measurement, harness, ENUM(HARNESSES - 1, HARNESS_NONE)),
};
static const struct field timer_state_fields[] = {
	FIELD(timer_state, location, ROW(LOCATIONS), STEPS),
	FIELD(timer_state, runs, .limit = 2),
};

#define COLUMNS(list) .fields = (list), .field_count = G_N_ELEMENTS(list)
#define STORED(time, member, list, rule)                                                     \
	{                                                                                    \
		.written = (time), .stays = (rule),                                          \
		.array_offset = offsetof(struct recording, member),                          \
		.array_size = sizeof(((struct recording *)NULL)->member),                    \
		.row_size = sizeof(*((struct recording *)NULL)->member.items), COLUMNS(list) \
	}
#define SAMPLED(member, list, rule) STORED(WHILE_SAMPLING, member, list, STAYS_##rule)
#define NAMED(member, list) STORED(WITH_NAMES, names.member, list, 0)

static const struct schema schemas[CHUNK_KINDS] = {
	[CHUNK_STRINGS] = { .written = WHILE_SAMPLING },
	[CHUNK_EVENT_TYPES] = SAMPLED(event_types, event_type_fields, ALWAYS),
	[CHUNK_PROCESSES] = SAMPLED(processes, process_fields, IF_USED),
	[CHUNK_THREADS] = SAMPLED(threads, thread_fields, IF_USED),
	[CHUNK_MODULES] = SAMPLED(modules, module_fields, IF_USED),
	[CHUNK_LOCATIONS] = SAMPLED(locations, location_fields, IF_USED),
	[CHUNK_CALLS] = SAMPLED(calls, call_fields, IF_USED),
	[CHUNK_POINTS] = SAMPLED(points, point_fields, IF_USED),
	[CHUNK_DETAILS] = SAMPLED(details, detail_fields, IF_USED),
	[CHUNK_SAMPLES] = { .row_size = sizeof(struct sample), COLUMNS(sample_fields) },
	[CHUNK_CODE] = NAMED(code, code_fields),
	[CHUNK_FUNCTIONS] = NAMED(functions, function_fields),
	[CHUNK_SCOPES] = NAMED(scopes, scope_fields),
	[CHUNK_LINES] = NAMED(lines, line_fields),
	[CHUNK_BODIES] = NAMED(bodies, body_fields),
	[CHUNK_PLACES] = NAMED(places, place_fields),
	[CHUNK_BLAMES] = NAMED(blames, blame_fields),
	[CHUNK_SOURCE_FILES] = NAMED(source_files, source_file_fields),
	[CHUNK_LABELS] = NAMED(labels, label_fields),
	[CHUNK_TOTALS] = { .row_size = sizeof(struct sample), COLUMNS(total_fields) },
	[CHUNK_SERIES] = SAMPLED(series, series_fields, ALWAYS),
	[CHUNK_VALUES] = SAMPLED(values, value_fields, IF_RECENT),
	[CHUNK_INTERPRETED_FRAMES] =
		SAMPLED(interpreted_frames, interpreted_frame_fields, WITH_OWNER),
	[CHUNK_REPLACED_CODE] = SAMPLED(replaced_code, replaced_code_fields, WITH_OWNER),
	[CHUNK_BRANCHES] = SAMPLED(branches, branch_fields, IF_USED),
	[CHUNK_STEPS] = SAMPLED(steps, step_fields, IF_USED),
	[CHUNK_PATHS] = SAMPLED(paths, path_fields, IF_RECENT),
	[CHUNK_BRANCH_COUNTS] = NAMED(branch_counts, branch_count_fields),
	[CHUNK_RANGE_COUNTS] = NAMED(range_counts, range_count_fields),
	[CHUNK_MEASUREMENTS] = SAMPLED(measurements, measurement_fields, IF_RECENT),
	[CHUNK_TIMER_STATES] = NAMED(timer_states, timer_state_fields),
};

const struct schema *schema_of(enum chunk_kind kind)
{
	return &schemas[kind < CHUNK_KINDS ? kind : 0];
}

struct any_array *schema_array(const struct recording *recording, enum chunk_kind kind)
{
	g_assert(schema_of(kind)->array_size);
	return (void *)((char *)recording + schemas[kind].array_offset);
}

uint32_t schema_count(const struct recording *recording, enum chunk_kind kind)
{
	return kind == CHUNK_STRINGS ? recording->strings.texts.count
				     : schema_array(recording, kind)->count;
}

void schema_resize(struct recording *recording, enum chunk_kind kind, size_t count)
{
	struct any_array *array = schema_array(recording, kind);

	array->items = array_set_count(array->items, &array->count, &array->capacity, count,
				       schemas[kind].row_size);
}

void schema_init_tables(struct recording *recording, enum chunk_time time)
{
	for_each_table(kind, time)
		if (schemas[kind].array_size)
			schema_resize(recording, kind, 1);
}

void schema_free_tables(struct recording *recording, enum chunk_time time)
{
	for_each_table(kind, time) {
		TABLE(char) table = { 0 }; /* an ARRAY is the beginning of one */
		void *member = (char *)recording + schemas[kind].array_offset;

		memcpy(&table, member, schemas[kind].array_size);
		table_free(&table);
		memset(member, 0, schemas[kind].array_size);
	}
}

bool schema_check_rows(const struct recording *recording, enum chunk_kind kind, void *rows,
		       size_t count)
{
	const struct schema *schema = &schemas[kind];

	for_each_stored_field(field, schema) {
		uint64_t limit =
			field->refers_to ? schema_count(recording, field->refers_to) : field->limit;
		/* A table refers to its own earlier rows only, so that no chain is a loop. */
		bool grows = field->refers_to == kind;
		char *at = (char *)rows + field->offset;

		for (size_t i = 0; limit && i < count;
		     i++, limit += grows, at += schema->row_size) {
			if (field_load(at, field->size) < limit)
				continue;
			if (!field->may_grow)
				return false;
			field_store(at, field->size, field->unknown);
		}
	}
	return true;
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
