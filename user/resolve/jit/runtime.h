/* The naming side of a row of store/runtimes.h. */
#pragma once

#include "elf/search.h"
#include "resolve/image.h"
#include "resolve/jit/catalogue.h"
#include "resolve/reason.h"
#include "store/runtimes.h"

/* The several things that a runtime packs into a name. What is not given is NULL or 0. */
struct jit_name {
	enum runtime_id runtime;
	const char *function; /* the same for all its tiers */
	const char *tier;
	const char *module; /* the path or file name of one that the code counts as part of */
	const char *file;
	uint32_t line, column; /* of its declaration */
};

/* What the names and lines of one process share. */
struct line_context {
	struct pool strings;
	const struct announcements *all;
	struct nettrace *trace;
	int root; /* of the process, for its files; -1 for ours */
	const struct search_paths *search; /* may be NULL */
	enum reason no_lines; /* why code has none */
	void *states[RUNTIME_COUNT]; /* each namer's own, or NULL */
};

struct runtime_namer {
	/* Takes a name apart, if it is spelled as this runtime's are. Text is kept in `strings`. */
	bool (*parse)(struct pool *strings, const char *text, struct jit_name *name);
	/* Fills in the table of one body. Where this is NULL, lines_from_jitdump does. */
	void (*read_lines)(struct code_lines *table, struct line_context *context,
			   const struct announcement *code, const struct jit_name *name);
	void (*free_state)(void *state);
	bool has_no_code; /* its frames are not native: bytes that it announces are no instructions
			   */
};

#define DECLARE_NAMER(name, ...) extern const struct runtime_namer name##_namer;
RUNTIMES(DECLARE_NAMER)

extern const struct runtime_namer *const runtime_namers[RUNTIME_COUNT];

/* Asks each runtime in turn. A name that none knows is left as it is. */
struct jit_name jit_name_parse(struct pool *strings, const char *announced);

/* Reads a jitdump's own record of lines, or of inlined frames. */
void lines_from_jitdump(struct code_lines *table, struct line_context *context,
			const struct announcement *code);

/* Completes what a jitdump said of a .NET method, if it did, by what EventPipe said. */
void dotnet_name_method(struct line_context *context, const struct announcement *code,
			struct jit_name *name);

/* As keep_text, for text that is then freed. */
const char *keep_and_free(struct pool *strings, char *text);
