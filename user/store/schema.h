/* The stored form of each table: one description serves writing, reading and checking. */
#pragma once

#include "store/recording.h"

/* Stored in files: never renumber. Chunks are written in this order, so references point back. */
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
	CHUNK_KINDS
};

struct field {
	uint8_t offset, size;
	bool differences; /* store the step from the row before */
	uint8_t refers_to; /* the chunk kind whose rows it numbers, if any */
	uint32_t limit; /* if not 0, every value is below it */
};

struct schema {
	size_t array_offset; /* in struct recording; 0 for samples and totals */
	size_t row_size;
	const struct field *fields;
	unsigned field_count;
};

/* NULL for a kind that holds no rows. */
const struct schema *schema_of(enum chunk_kind kind);

/* Any ARRAY or TABLE, seen without its type. */
struct __attribute__((may_alias)) any_array {
	void *items;
	uint32_t count, capacity;
};

/* NULL for a kind that is not one of the recording's tables. */
struct any_array *schema_array(const struct recording *recording, enum chunk_kind kind);
void schema_resize(struct recording *recording, enum chunk_kind kind, size_t count);

/* Whether rows that would follow the table's present ones refer only to what exists. */
bool schema_rows_are_sound(const struct recording *recording, enum chunk_kind kind,
			   const void *rows, size_t count);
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
