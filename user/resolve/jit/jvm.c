/* The JVM's methods. Their lines are in our agent's jitdump. */
#include "resolve/jit/runtime.h"

/* "int package.Class.method(int, java.lang.String)" loses its result and parameters' packages. */
static bool parse(struct pool *strings, const char *text, struct jit_name *name)
{
	const char *space = strchr(text, ' '), *open = strchr(text, '(');

	if (!space || !open || open < space || strchr(text, ':') || !g_str_has_suffix(text, ")") ||
	    memchr(space + 1, ' ', open - space) || !memchr(space, '.', open - space))
		return false;

	GString *function = g_string_new_len(space + 1, open - space);
	size_t word = function->len;

	for (const char *at = open + 1; *at; at++) {
		if (*at == '.')
			g_string_truncate(function, word);
		else
			g_string_append_c(function, *at);
		if (*at == ' ')
			word = function->len;
	}
	name->function = keep_and_free(strings, g_string_free(function, FALSE));
	return true;
}

const struct runtime_namer jvm_namer = { .parse = parse };
