/* The stored form of each table: one description serves writing, reading and checking. */
#pragma once

#include "store/recording.h"

/* Stored in files: never renumber. A table may refer only to itself and to those before it. */
enum chunk_kind {
	CHUNK_FACTS = 1,
	CHUNK_STRINGS,
	CHUNK_EVENT_TYPES,
	CHUNK_PROCESSES,
	CHUNK_THREADS,
	CHUNK_MODULES,
	CHUNK_LOCATIONS,
	CHUNK_CALLS,
	CHUNK_POINTS,
	CHUNK_DETAILS,
	CHUNK_SAMPLES,
	CHUNK_CODE,
	CHUNK_FUNCTIONS,
	CHUNK_SCOPES,
	CHUNK_LINES,
	CHUNK_BODIES,
	CHUNK_PLACES,
	CHUNK_BLAMES,
	CHUNK_SOURCE_FILES,
	CHUNK_LABELS,
	CHUNK_NAMES_END,
	CHUNK_TOTALS,
	CHUNK_END,
	CHUNK_SIDE_BYTES, /* these two lie among the samples of an unfinished file */
	CHUNK_SIDE_USE,
	CHUNK_SERIES,
	CHUNK_VALUES,
	CHUNK_INTERPRETED_FRAMES,
	CHUNK_REPLACED_CODE,
	CHUNK_BRANCHES,
	CHUNK_STEPS,
	CHUNK_PATHS,
	CHUNK_BRANCH_COUNTS,
	CHUNK_RANGE_COUNTS,
	CHUNK_MEASUREMENTS,
	CHUNK_TIMER_STATES,
	CHUNK_KINDS
};

struct field {
	uint8_t offset, size;
	bool differences; /* store the step from the row before */
	uint8_t refers_to; /* the chunk kind whose rows it numbers, if any */
	uint32_t limit; /* if not 0, every value is below it */
	/* Of an enum that may grow: a value past the limit is no damage, and reads as `unknown`. */
	bool may_grow;
	uint8_t unknown;
};

/* When the chunks of a table are written. */
enum chunk_time {
	NOT_A_TABLE,
	WHILE_SAMPLING, /* as rows are added, and ahead of the samples that refer to them */
	WITH_NAMES, /* at the end, and anew each time that the recording is named */
};

/* Which rows of a table stay when a recording rolls, beside those that others refer to. */
enum roll_rule {
	STAYS_IF_USED,
	STAYS_ALWAYS,
	STAYS_WITH_OWNER, /* as long as the row that its first field refers to */
	STAYS_IF_RECENT, /* its first field is a time, in order */
};

struct schema {
	enum chunk_time written;
	enum roll_rule stays;
	size_t array_offset,
		array_size; /* in struct recording; 0 for strings, samples and totals */
	size_t row_size;
	const struct field *fields; /* NULL for a kind that holds no rows */
	unsigned field_count;
};

/* For a kind that this version does not know, one that is all zeros. */
const struct schema *schema_of(enum chunk_kind kind);

/* The tables that are written at one time, in their order. The strings are one of them. */
#define for_each_table(kind, time)                                 \
	for (enum chunk_kind kind = 0; kind < CHUNK_KINDS; kind++) \
		if (schema_of(kind)->written == (time))

#define for_each_stored_field(each, schema)                                                     \
	for (const struct field *each = (schema)->fields, *end_ = each + (schema)->field_count; \
	     each < end_; each++)

/* The rows in one of the recording's tables, or its strings. */
uint32_t schema_count(const struct recording *recording, enum chunk_kind kind);
/* These take any table but the strings. */
struct any_array *schema_array(const struct recording *recording, enum chunk_kind kind);
void schema_resize(struct recording *recording, enum chunk_kind kind, size_t count);

/* Gives each of the tables of that time its row 0; frees them. The strings are left alone. */
void schema_init_tables(struct recording *recording, enum chunk_time time);
void schema_free_tables(struct recording *recording, enum chunk_time time);

/*
 * Whether rows that would follow the table's present ones refer only to what exists. It replaces
 * the enum values of later versions.
 */
bool schema_check_rows(const struct recording *recording, enum chunk_kind kind, void *rows,
		       size_t count);
/* The checks that span the tables of names. */
bool schema_names_are_sound(const struct recording *recording);

static inline uint64_t field_load(const void *at, unsigned size)
{
	uint64_t value = 0;

	if (size == 4)
		memcpy(&value, at, 4);
	else if (size == 8)
		memcpy(&value, at, 8);
	else if (size == 2)
		memcpy(&value, at, 2);
	else
		memcpy(&value, at, 1);
	return value;
}

static inline void field_store(void *at, unsigned size, uint64_t value)
{
	if (size == 4)
		memcpy(at, &value, 4);
	else if (size == 8)
		memcpy(at, &value, 8);
	else if (size == 2)
		memcpy(at, &value, 2);
	else
		memcpy(at, &value, 1);
}
