/* Each runtime packs several things into the name that it announces. This takes them apart. */
#pragma once

#include <stdbool.h>

#include "base/pool.h"

enum dialect { DIALECT_PLAIN, DIALECT_DOTNET, DIALECT_V8, DIALECT_JAVA, DIALECT_PYTHON };

/* What is not given is NULL or 0. */
struct jit_name {
	enum dialect dialect;
	const char *function; /* the same for all its tiers */
	const char *tier;
	const char *assembly;
	const char *file;
	uint32_t line, column; /* of its declaration */
};

/* The strings are kept in `strings`. A name in no known dialect is left as it is. */
struct jit_name jit_name_parse(struct pool *strings, const char *announced);

/*
 * "System.String.Concat(string, string)", whichever of the runtime's spellings the parts are in.
 * Type arguments are left out. Anything before the signature's parameters is ignored. The caller
 * frees it.
 */
char *managed_name(const char *type, const char *method, const char *signature);

/* The pool's copy of a V8 script's path, which may be given as a URL; NULL if it is empty. */
const char *script_path(struct pool *strings, const char *script);

/* The pool's copy of some text; NULL if it is empty. */
const char *keep_text(struct pool *strings, const char *text, size_t size);
