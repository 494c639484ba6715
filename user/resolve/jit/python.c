/* CPython's trampolines, one for each Python function. */
#include "resolve/jit/runtime.h"

/* "py::name:path" */
static bool parse(struct pool *strings, const char *text, struct jit_name *name)
{
	const char *colon = g_str_has_prefix(text, "py::") ? strchr(text + 4, ':') : NULL;

	if (!colon)
		return false;
	name->function = keep_text(strings, text, colon - text);
	name->file = keep_text(strings, colon + 1, strlen(colon + 1));
	return true;
}

/* It announces a serial number in the place of a trampoline's instructions. */
const struct runtime_namer python_namer = { .parse = parse, .has_no_code = true };
