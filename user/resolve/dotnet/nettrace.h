/* The .NET runtime's account of its compiled methods, from an EventPipe stream. */
#pragma once

#include "base/cursor.h"
#include "base/table.h"
#include "resolve/dotnet/assembly.h"

/* Text is UTF-16 with no NUL; nettrace_text converts it. */
struct managed_method {
	uint64_t address, time;
	uint64_t module; /* the id of a managed_module */
	uint32_t size, token, flags;
	struct span type, name, signature;
	struct span il_map; /* n IL offsets, then their n native offsets, 32 bits each */
};

struct managed_module {
	uint64_t id; /* the key */
	struct span path, pdb_path;
	uint8_t pdb_guid[GUID_BYTES];
};

struct nettrace {
	ARRAY(struct managed_method) methods; /* those that the JIT compiled */
	TABLE(struct managed_module) modules;
};

/*
 * Adds a stream's whole blocks to `trace`; false if it is not of the version that .NET 8 to 10
 * write. The bytes must outlive the result.
 */
bool nettrace_parse(struct nettrace *trace, const void *bytes, size_t size);
void nettrace_free(struct nettrace *trace);

/* NULL if the trace does not describe it. */
const struct managed_module *nettrace_module(struct nettrace *trace,
					     const struct managed_method *method);

/* In UTF-8. The caller frees it. */
char *nettrace_text(struct span text);
/* The tier, as the runtime spells it in a perf map. */
const char *nettrace_tier(const struct managed_method *method);
