/*
 * .NET spells a method one way in a perf map and another in EventPipe. Both become the same
 * C#-like name here, so that all the bodies of a method add up.
 */
#include <string.h>

#include "resolve/jit/names.h"

/* Whole words and what they become; of two that begin alike, the longer comes first. */
static const struct {
	const char *word, *spelling;
} spellings[] = {
	{ "value class", "" },
	{ "valuetype", "" },
	{ "class", "" },
	{ "required_modifier", NULL },
	{ "optional_modifier", NULL },
	{ "native unsigned int", "nuint" },
	{ "native uint", "nuint" },
	{ "native int", "nint" },
	{ "unsigned int8", "byte" },
	{ "unsigned int16", "ushort" },
	{ "unsigned int32", "uint" },
	{ "unsigned int64", "ulong" },
	{ "unsigned int", "nuint" },
	{ "int", "nint" },
	{ "int8", "sbyte" },
	{ "int16", "short" },
	{ "int32", "int" },
	{ "int64", "long" },
	{ "uint8", "byte" },
	{ "uint16", "ushort" },
	{ "uint32", "uint" },
	{ "uint64", "ulong" },
	{ "float32", "float" },
	{ "float64", "double" },
	{ "wchar", "char" },
	{ "refany", "typedref" },
	{ "System.String", "string" },
	{ "System.Object", "object" },
};

static const char separators[] = " ,()[]<>&*";

/* Just past the parenthesis that closes the next one that opens. */
static const char *skip_parentheses(const char *at)
{
	for (int depth = 0; *at; at++) {
		depth += (*at == '(') - (*at == ')');
		if (*at == ')' && depth <= 0)
			return at + 1;
	}
	return at;
}

static bool begins_with_word(const char *text, const char *word)
{
	return g_str_has_prefix(text, word) && strchr(separators, text[strlen(word)]);
}

/* "[Assembly]" before a type goes; an array keeps only its rank. */
static const char *append_brackets(GString *name, const char *at)
{
	const char *end = strchrnul(at, ']');

	if (!g_ascii_isalpha(at[1]) && at[1] != '_') {
		g_string_append_c(name, '[');
		for (; at < end; at++)
			g_string_append(name, *at == ',' ? "," : "");
		g_string_append_c(name, ']');
	}
	return *end ? end + 1 : end;
}

/* A type loses its namespace, its enclosing types and the count of its type parameters. */
static const char *append_type(GString *name, const char *at)
{
	const char *end = at + strcspn(at, separators), *start = end;

	while (start > at && !strchr("./+", start[-1]))
		start--;

	const char *count = memchr(start, '`', end - start);

	g_string_append_len(name, start, (count ? count : end) - start);
	return end;
}

static const char *append_word(GString *name, const char *at)
{
	if (begins_with_word(at, "modreq") || begins_with_word(at, "modopt"))
		return skip_parentheses(at);
	if (begins_with_word(at, "method") || begins_with_word(at, "fnptr")) {
		g_string_append(name, "delegate*");
		return skip_parentheses(at);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
		if (!begins_with_word(at, spellings[i].word))
			continue;
		at += strlen(spellings[i].word);
		if (spellings[i].spelling) {
			g_string_append(name, spellings[i].spelling);
			return at;
		}
		at += strspn(at, " ");
		return at + strcspn(at, separators);
	}
	return append_type(name, at);
}

/* The parenthesis that the last one closes. */
static const char *find_parameters(const char *signature)
{
	int depth = 0;

	for (const char *at = signature + strlen(signature); at > signature;) {
		at--;
		depth += (*at == ')') - (*at == '(');
		if (*at == '(' && depth <= 0)
			return at;
	}
	return "()";
}

char *managed_name(const char *type, const char *method, const char *signature)
{
	GString *name = g_string_new_len(type, strcspn(type, "["));

	g_string_append_printf(name, ".%s", method);
	for (const char *at = find_parameters(signature); *at;) {
		if (*at == '[')
			at = append_brackets(name, at);
		else if (!strchr(separators, *at))
			at = append_word(name, at);
		else if (*at++ != ' ')
			g_string_append_printf(name, at[-1] == ',' ? "%c " : "%c", at[-1]);
	}
	return g_string_free(name, FALSE);
}
