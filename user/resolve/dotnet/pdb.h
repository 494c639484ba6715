/* Finds an assembly's portable PDB, and by it turns a method's IL offsets into source lines. */
#pragma once

#include "elf/search.h"
#include "resolve/dotnet/assembly.h"
#include "resolve/image.h"

struct sequence_point {
	uint64_t il_offset;
	uint32_t document, line;
};
typedef ARRAY(struct sequence_point) sequence_points;

/* False unless the bytes are a PDB with this 16-byte GUID. They must outlive the result. */
bool pdb_parse(struct metadata *pdb, const void *bytes, size_t size, const uint8_t *guid);

/* Appends a method's points in IL order, without the hidden ones. */
void pdb_sequence_points(const struct metadata *pdb, uint32_t token, sequence_points *points);

/* A document's path. The caller frees it. */
char *pdb_document(const struct metadata *pdb, uint32_t document);

enum { IL_UNMAPPED = -1, IL_PROLOGUE = -2, IL_EPILOGUE = -3 };

struct il_entry {
	uint64_t key; /* the native offset, then whether it is mapped */
	int32_t il_offset;
};
typedef ARRAY(struct il_entry) il_map;

static inline void il_map_add(il_map *map, uint32_t native_offset, int32_t il_offset)
{
	uint64_t key = (uint64_t)native_offset << 32 | (il_offset != IL_UNMAPPED);

	array_push(map, (struct il_entry){ key, il_offset });
}

struct pdb_request {
	int root; /* of the process that had the assembly; -1 for ours */
	const char *assembly_path;
	const char *recorded_path; /* the compiler's */
	const uint8_t *guid;
	const struct assembly *assembly; /* NULL if it has not been read */
	const struct search_paths *search; /* may be NULL */
};

/* NULL if no PDB matches. The positions' strings are kept in `strings`. */
struct pdb_lines *pdb_lines_open(const struct pdb_request *request, struct pool *strings);
void pdb_lines_close(struct pdb_lines *pdb);

/* Fills a method's table from its map, in any order, and frees the map. */
void pdb_lines_fill(struct pdb_lines *pdb, uint32_t token, il_map *map, struct code_lines *table);
