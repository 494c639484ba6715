#include "resolve/jit/names.h"

#include <string.h>

const char *keep_text(struct pool *strings, const char *text, size_t size)
{
	g_autofree char *copy = g_strndup(text, size);

	return copy && *copy ? pool_text(strings, pool_intern(strings, copy)) : NULL;
}

static const char *keep_between(struct pool *strings, const char *start, const char *end)
{
	return keep_text(strings, start, end - start);
}

static const char *keep_and_free(struct pool *strings, char *text)
{
	const char *kept = keep_text(strings, text, strlen(text));

	g_free(text);
	return kept;
}

/* "instance void [Assembly] Type[Arguments]::Method(parameters)[Tier]" */
static bool parse_dotnet(struct pool *strings, const char *text, struct jit_name *name)
{
	const char *method = strstr(text, "::");
	const char *parameters = method ? strchr(method, '(') : NULL;
	const char *end = strrchr(text, ')');
	const char *type =
		parameters && end > parameters ? g_strrstr_len(text, method - text, "] ") : NULL;
	const char *assembly = type ? g_strrstr_len(text, type - text, " [") : NULL;

	if (!assembly)
		return false;

	g_autofree char *type_name = g_strndup(type + 2, method - type - 2);
	g_autofree char *method_name = g_strndup(method + 2, parameters - method - 2);
	g_autofree char *signature = g_strndup(parameters, end + 1 - parameters);

	name->dialect = DIALECT_DOTNET;
	name->function = keep_and_free(strings, managed_name(type_name, method_name, signature));
	name->assembly = keep_between(strings, assembly + 2, type);
	if (end[1] == '[')
		name->tier = keep_text(strings, end + 2, strcspn(end + 2, "]"));
	return true;
}

/* "stub<123> What<Kind>": the serial number would make a function of every one. */
static bool parse_dotnet_stub(struct pool *strings, const char *text, struct jit_name *name)
{
	const char *what = strchr(text, ' ');

	if (!g_str_has_prefix(text, "stub<") || !what)
		return false;
	name->function = keep_and_free(strings, g_strconcat("stub", what, NULL));
	return true;
}

/* Where ":NUMBER" begins, if the text before `end` ends so; else `end`. */
static const char *before_number(const char *start, const char *end)
{
	const char *at = end;

	while (at > start && g_ascii_isdigit(at[-1]))
		at--;
	return at < end && at > start && at[-1] == ':' ? at - 1 : end;
}

/* Names and paths may both hold spaces, but a path nearly always begins in one of these ways. */
static const char *space_before_script(const char *text)
{
	for (const char *space = text; (space = strchr(space, ' ')); space++)
		if (space[1] == '/' || g_str_has_prefix(space, " file:"))
			return space;
	return strrchr(text, ' ');
}

const char *script_path(struct pool *strings, const char *script)
{
	char *path = script && g_str_has_prefix(script, "file:")
			     ? g_filename_from_uri(script, NULL, NULL)
			     : NULL;

	return path ? keep_and_free(strings, path)
		    : keep_text(strings, script, script ? strlen(script) : 0);
}

/* "JS:*name script:line:column" */
static bool parse_v8(struct pool *strings, const char *text, struct jit_name *name)
{
	static const char *const kinds[] = {
		"JS", "LazyCompile", "Function", "Script", "Eval", NULL
	};
	static const char *const tiers[] = { "interpreted", "baseline", "maglev", "optimized" };
	static const char marks[] = "~^+*";
	g_autofree char *kind = g_strndup(text, strcspn(text, ":"));

	if (!text[strlen(kind)] || !g_strv_contains(kinds, kind))
		return false;
	text += strlen(kind) + 1;
	text += text[0] == 'o' && (text[1] == '+' || text[1] == '*'); /* entered in mid-loop */

	const char *mark = *text ? strchr(marks, *text) : NULL;

	if (mark) {
		name->tier = tiers[mark - marks];
		text += text[1] == '\'' ? 2 : 1;
	}

	const char *end = text + strlen(text), *space = space_before_script(text);
	const char *column = before_number(text, end), *line = before_number(text, column);

	name->dialect = DIALECT_V8;
	if (!space || line <= space || column == end) {
		name->function = keep_between(strings, text, end);
		return name->function;
	}
	name->file = script_path(strings, keep_between(strings, space + 1, line));
	name->column = line < column ? strtoul(column + 1, NULL, 10) : 0;
	name->line = strtoul(line + 1, NULL, 10);
	if (space > text) {
		name->function = keep_between(strings, text, space);
		return true;
	}

	g_autofree char *base = g_path_get_basename(name->file ? name->file : "script");

	name->function = keep_and_free(strings, g_strdup_printf("(anonymous %s%s)", base, line));
	return true;
}

/* "py::name:path" */
static bool parse_python(struct pool *strings, const char *text, struct jit_name *name)
{
	const char *colon = g_str_has_prefix(text, "py::") ? strchr(text + 4, ':') : NULL;

	if (!colon)
		return false;
	name->dialect = DIALECT_PYTHON;
	name->function = keep_between(strings, text, colon);
	name->file = keep_text(strings, colon + 1, strlen(colon + 1));
	return true;
}

/* "int package.Class.method(int, java.lang.String)" loses its result and parameters' packages. */
static bool parse_java(struct pool *strings, const char *text, struct jit_name *name)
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
	name->dialect = DIALECT_JAVA;
	name->function = keep_and_free(strings, g_string_free(function, FALSE));
	return true;
}

struct jit_name jit_name_parse(struct pool *strings, const char *announced)
{
	static bool (*const parsers[])(struct pool *, const char *, struct jit_name *) = {
		parse_v8, parse_python, parse_dotnet, parse_dotnet_stub, parse_java,
	};

	for (size_t i = 0; i < G_N_ELEMENTS(parsers); i++) {
		struct jit_name name = { 0 };

		if (parsers[i](strings, announced, &name))
			return name;
	}
	return (struct jit_name){ .function = keep_text(strings, announced, strlen(announced)) };
}
