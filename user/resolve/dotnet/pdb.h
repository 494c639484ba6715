/* A portable PDB: from a method's IL offsets to source lines. */
#pragma once

#include "base/array.h"
#include "resolve/dotnet/metadata.h"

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
