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
