/* A .NET assembly: a PE file with metadata, and perhaps native code and a PDB inside. */
#pragma once

#include <glib.h>

#include "base/cursor.h"

enum { GUID_BYTES = 16 };

struct assembly {
	struct cursor file, sections, debug_directory;
	struct cursor metadata, native_header; /* empty where absent */
};

/* The bytes must outlive the result, which needs no freeing. */
bool assembly_parse(struct assembly *assembly, const void *bytes, size_t size);

/* From a relative address to the end of its section; empty if there is none. */
struct cursor assembly_at(const struct assembly *assembly, uint64_t address);
bool assembly_address(const struct assembly *assembly, uint64_t offset, uint64_t *address);

/* Those of the portable PDB that was built with it, if there was one. */
bool assembly_pdb_identity(const struct assembly *assembly, const uint8_t **guid,
			   const char **path);

/* Inflated; NULL if there is none. */
GBytes *assembly_embedded_pdb(const struct assembly *assembly);

/* ECMA-335 metadata: the tables and heaps inside a .NET assembly or a portable PDB. */

/* The tables that are read, each with the columns that are. Rows are numbered from 1. */
enum metadata_table {
	TYPE_REFS = 0x01,
	TYPES = 0x02,
	METHODS = 0x06,
	NESTINGS = 0x29,
	DOCUMENTS = 0x30,
	METHOD_LINES = 0x31,
	METADATA_TABLES
};
enum { TYPE_NAME = 1, TYPE_NAMESPACE = 2, TYPE_FIRST_METHOD = 5 }; /* the first two: refs too */
enum { METHOD_NAME = 3, METHOD_SIGNATURE = 4 };
enum { NESTING_INNER, NESTING_OUTER };
enum { DOCUMENT_NAME, DOCUMENT_HASH = 2 };
enum { LINES_DOCUMENT, LINES_POINTS };

enum { MOST_COLUMNS = 9 };

struct metadata {
	struct cursor strings, blobs, pdb;
	struct {
		const uint8_t *cells;
		uint32_t rows;
		uint8_t offsets[MOST_COLUMNS + 1], row_size;
	} tables[METADATA_TABLES];
};

/* The bytes must outlive the result, which needs no freeing. */
bool metadata_parse(struct metadata *metadata, struct cursor bytes);

/* 0, "" and an empty cursor stand for what is out of range. */
uint32_t metadata_cell(const struct metadata *metadata, enum metadata_table table, uint32_t row,
		       unsigned column);
const char *metadata_string(const struct metadata *metadata, uint32_t offset);
struct cursor metadata_blob(const struct metadata *metadata, uint32_t offset);

/* In a table sorted by `column`, the last row whose cell is at most `value`, or 0. */
uint32_t metadata_search(const struct metadata *metadata, enum metadata_table table,
			 unsigned column, uint32_t value);

/* The compressed integers of blobs. */
uint32_t metadata_unsigned(struct cursor *blob);
int32_t metadata_signed(struct cursor *blob);
