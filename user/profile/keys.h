/* What hits can be grouped by, and the values of those keys, in terms that outlive a recording. */
#pragma once

#include "profile/profile.h"

/* What some recordings have and others lack. */
enum content {
	CONTENT_ANY,
	CONTENT_STACKS,
	CONTENT_WAITS,
	CONTENT_SYSTEM_CALLS,
	CONTENT_ALLOCATIONS,
	CONTENT_CALL_COUNTS,
	CONTENT_CPUS,
	CONTENT_THREADS,
	CONTENT_TIMES,
	CONTENT_HOST,
	CONTENT_CORE_TYPES,
	CONTENT_DATA_ADDRESSES,
	CONTENT_MEMORY_LEVELS,
	CONTENT_MARKS,
	CONTENT_BENCHMARKS,
	CONTENT_JIT_CODE,
	CONTENT_MANAGED_FRAMES,
	CONTENT_ARGUMENTS,
	CONTENT_COUNT
};

/* The rows of key_table. */

enum key {
	KEY_HOST,
	KEY_PROCESS,
	KEY_PID,
	KEY_THREAD,
	KEY_COMM,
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
	KEY_BENCHMARK,
	KEY_COUNT
};

enum { MOST_KEYS = 8, CACHE_LINE = 64 };

/* Value 0 is "unknown". */
struct value {
	uint64_t number; /* a pid, tid, CPU, line or address */
	uint32_t text; /* a name or a path, in the dictionary's strings */
	/* A value: a function's or an address's module, a line's file, or a frame's function. */
	uint32_t owner;
	uint32_t distinction; /* keeps namesakes apart, where the owner is not enough */
	uint32_t known; /* VALUE_ bits */
};

enum { VALUE_HAS_TEXT = 1, VALUE_HAS_NUMBER = 2 };

/* A stack is its innermost frame. Row 0 is the empty one. */
struct named_stack {
	uint32_t caller;
	uint32_t frame; /* a value */
};

struct dictionary {
	struct pool strings;
	TABLE(struct value) values;
	TABLE(struct named_stack) stacks;
	bool offsets_as_names; /* functions without names stay apart, as "libz.so+0x2f10" */
};

void dictionary_init(struct dictionary *dictionary);
void dictionary_free(struct dictionary *dictionary);

/* Looks up the values of one run's hits, and remembers them. */
struct key_reader;
struct key_reader *key_reader_new(const struct run *run, struct dictionary *dictionary);
void key_reader_free(struct key_reader *reader);
/* Returns a row of the dictionary's values or, for KEY_STACK, of its stacks. */
uint32_t key_reader_value(struct key_reader *reader, enum key key, const struct hit *hit);

enum field_form { FORM_TEXT, FORM_PATH, FORM_NUMBER, FORM_ADDRESS, FORM_STACK };

/* All that reports and the viewer know of a key. */
struct key_kind {
	const char *name;
	enum field_form form;
	/* Returns a small number, such that hits with the same one have the same value. */
	uint32_t (*row_of)(struct key_reader *reader, const struct hit *hit);
	struct value (*value_of)(struct key_reader *reader, uint32_t row);
	enum content needs[2];
	bool works_without; /* it still gives a true answer without those */
	bool from_point; /* GRAIN_POINTS tells enough */
	bool shows_lines; /* or inlined frames */
	bool may_be_none; /* no value means that there is none, not that it is unknown */
	enum key owner; /* KEY_MODULE or KEY_FILE, to show the value's owner beside it; else 0 */
	const char *number_field; /* the name under which to show its number beside its text */
};

extern const struct key_kind key_table[KEY_COUNT];

/* The keys' names, NULL-ended. */
const char *const *key_names(void);
/* Our name for one of perf's sort keys, such as "dso". Any other is returned as it is. */
const char *key_name_from_perf(const char *name);
/* Parses a list such as "module,function". */
bool keys_parse(const char *list, enum key keys[MOST_KEYS], unsigned *count, GError **error);

/* The fields in which keys are shown: `line` brings `file`, and `thread` brings `tid`. */
struct report_field {
	const char *name;
	enum field_form form;
	unsigned key; /* its position in the grouping */
	bool of_owner;
};

struct report_fields {
	struct report_field items[2 * MOST_KEYS];
	unsigned count;
};

struct report_fields keys_fields(const enum key *keys, unsigned count);

/* Appends a value as plain text, or nothing if it is unknown. Not for FORM_STACK. */
void field_append(GString *out, const struct dictionary *dictionary, const struct value *value,
		  enum field_form form);
/* A frame's name; for one without, its module in brackets. */
void frame_append(GString *out, const struct dictionary *dictionary, const struct value *frame);
/* A stack's frames, outermost first and NULL-ended. The caller frees the array. */
const struct value **stack_frames(const struct dictionary *dictionary, uint32_t stack);

/* By enum memory_level; NULL for an unknown one. */
const char *memory_level_name(unsigned level);
bool has_memory_accesses(const struct recording *recording);
