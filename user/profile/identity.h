/* Which function of one recording is which of another, across rebuilds and renamed binaries. */
#pragma once

#include "store/recording.h"

/* Fields are strings of `identities`. Code with no name has an identity for each module. */
struct identity {
	uint32_t module; /* as shown: "old -> new" if it was renamed */
	uint32_t name;
	uint32_t file; /* only where the module has namesakes */
};

struct identities {
	struct pool strings;
	TABLE(struct identity) functions;
	/* For each recording: its modules as strings, and its functions as rows of `functions`. */
	ARRAY(struct identity_map) maps;
};

struct identity_map {
	uint32_t *modules, *functions;
};

/* `heaviest` has, for each recording, the module with the most samples. */
void identities_init(struct identities *identities, struct recording *const *recordings,
		     const uint32_t *heaviest, unsigned count);
void identities_free(struct identities *identities);

/* The identity of a scope's or a body's function, or of the unnamed code at that place. */
uint32_t identity_of(struct identities *identities, unsigned recording, uint32_t function,
		     const struct place *place);

/* A name without what a compiler or runtime makes up afresh for each build. The caller frees it. */
char *identity_stable_name(const char *name);
