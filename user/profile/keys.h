/* What hits can be grouped by, and the values of those keys, in terms that outlive a recording. */
#pragma once

#include "profile/hits.h"

enum key {
	KEY_HOST,
	KEY_PROCESS,
	KEY_PID,
	KEY_THREAD,
	KEY_CPU,
	KEY_EVENT,
	KEY_MODULE,
	KEY_FUNCTION,
	KEY_INLINED,
	KEY_FILE,
	KEY_LINE,
	KEY_ADDRESS,
	KEY_STACK,
	KEY_MARK,
	KEY_STATE,
	KEY_SYSCALL,
	KEY_WAKER,
	KEY_SIZE,
	KEY_TIER,
	KEY_CORE,
	KEY_VARIABLE,
	KEY_MAPPING,
	KEY_CACHELINE,
	KEY_LEVEL,
	KEY_COUNT
};

enum { MOST_KEYS = 8 };

/* The keys' names, NULL-ended. */
extern const char *const key_names[];

/* Value 0 is "unknown". */
struct value {
	uint64_t number; /* a pid, tid, CPU, line or address; a stack's depth */
	uint32_t text; /* a name or a path, in the dictionary's strings */
	/* Keeps namesakes apart: a function's or address's module, a line's file; a frame's caller.
	 */
	uint32_t owner;
	uint32_t distinction; /* the same, where the owner is not enough */
	uint32_t known; /* VALUE_ bits */
};

enum { VALUE_HAS_TEXT = 1, VALUE_HAS_NUMBER = 2 };

struct dictionary {
	struct pool strings;
	TABLE(struct value) values;
	bool offsets_as_names; /* functions without names stay apart, as "libz.so+0x2f10" */
};

void dictionary_init(struct dictionary *dictionary);
void dictionary_free(struct dictionary *dictionary);

/* Looks up the values of one recording's hits, and remembers them. */
struct key_reader;
struct key_reader *key_reader_new(struct recording *recording, struct dictionary *dictionary);
void key_reader_free(struct key_reader *reader);
uint32_t key_reader_value(struct key_reader *reader, enum key key, const struct hit *hit);

/* Parses a list such as "module,function". */
bool keys_parse(const char *list, enum key keys[MOST_KEYS], unsigned *count, GError **error);
/* Whether a key's values need lines. */
bool key_needs(enum key key);
/* Whether hits_visit_points tells enough for the key. */
bool key_follows_from_point(enum key key);
