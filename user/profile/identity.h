/*
 * Whether two functions are the same. There are two rules, and no others:
 * - Within a build, they must agree in name, module path, and the file and line of declaration.
 * - Across builds, in the module's base name (or the one that it was renamed from) and in their
 *   stable names. The end of the file's path counts only where a module has namesakes.
 * Their machine code is the same only if its bytes are.
 */
#pragma once

#include "base/name.h"
#include "profile/profile.h"

/* Copies a recording's strings to a pool, each once. Set the first two, and free `known`. */
struct string_map {
	const struct recording *recording;
	struct pool *strings;
	ARRAY(uint32_t) known;
};

uint32_t string_map_get(struct string_map *map, uint32_t string);

/* A function within a build: equal ones are the same. Texts are in the string map's pool. */
struct function_id {
	uint32_t name; /* 0 for code that has none */
	uint32_t module;
	uint32_t file, line; /* of its declaration; without a name, its address if that is known */
	uint32_t is_marker; /* it stands for frames that are missing */
};

/* Takes rows of the recording. `module` counts only if `function` is 0. */
struct function_id identity_within_build(struct string_map *map, uint32_t function,
					 uint32_t module);

/* The same in words, for showing or matching its name. */
struct full_name function_full_name(const struct recording *recording, uint32_t function);

/* A function across builds. Texts are in `identities`. Unnamed code has one for each module. */
struct identity {
	uint32_t module; /* as shown: "old -> new" if it was renamed */
	uint32_t name;
	uint32_t file; /* only where the module has namesakes */
};

struct pairing {
	uint32_t identity, address; /* the address of one without a name */
	uint32_t name; /* in full */
	uint32_t ordinal;
	uint32_t taken_by; /* not part of the key: 1 + the last run that had it */
};

struct identities {
	struct pool strings;
	TABLE(struct identity) functions;
	TABLE(struct pairing) pairings;
	/* For each recording: its modules as strings, and its functions as rows of `functions`. */
	ARRAY(struct identity_map) maps;
};

struct identity_map {
	uint32_t *modules, *functions;
};

/* Matches the functions of all the runs. If their samples are damaged, free it even so. */
bool identities_init(struct identities *identities, const struct profile *profile, GError **error);
void identities_free(struct identities *identities);

/* A row of `functions`, from rows of a run's recording. `module` counts only if `function` is 0. */
uint32_t identity_across_builds(struct identities *identities, unsigned run, uint32_t function,
				uint32_t module);

/*
 * For views of code, which keep apart the overloads or clones that share an identity: those pair
 * off in order. Ask once for each function, run after run. New ones are numbered from 0.
 */
uint32_t identity_pair_off(struct identities *identities, const struct recording *recording,
			   unsigned run, uint32_t function);

/* False if the code was not kept. */
bool identity_same_code(const struct names *names, const struct body *body,
			const struct names *other_names, const struct body *other);

/* A name without what a compiler or runtime makes up afresh for each build. The caller frees it. */
char *identity_stable_name(const char *name);
