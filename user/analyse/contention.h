/* Cache lines that CPUs take from one another, and the code and threads that use them. */
#pragma once

#include "analyse/group.h"

/* The accesses of one thread to one place in a line, from one source line. */
struct line_use {
	/* Values in the groups' dictionary, but for the offset. */
	uint32_t cache_line, offset, thread, variable, function, line;
	uint32_t loads, stores, contended; /* samples */
};

enum sharing {
	SHARING_UNKNOWN, /* only one thread was seen */
	SHARING_FALSE, /* each thread keeps to its own bytes */
	SHARING_TRUE,
};

struct contended_line {
	const struct line_use *uses; /* by offset */
	uint32_t use_count;
	uint32_t contended;
	enum sharing sharing;
};

struct contention {
	TABLE(struct line_use) uses;
	ARRAY(struct contended_line) lines; /* the worst first */
	uint64_t loads; /* all that were sampled */
};

/* Fills a zeroed `contention`, and adds to the dictionary. Fails if the samples are damaged. */
bool contention_find(struct contention *contention, struct dictionary *dictionary,
		     const struct profile *profile, GError **error);
void contention_free(struct contention *contention);
typedef struct contention contention_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(contention_t, contention_free)
