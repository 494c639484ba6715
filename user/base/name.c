#include "base/name.h"

#include <glib.h>
#include <string.h>

#include "base/text.h"

/* Whether `part` stands in `name` after a scope and before any arguments, and not within them. */
static bool is_last_part(const char *part, const char *name)
{
	size_t length = strlen(part);
	int nesting = 0;

	for (const char *at = name; *at; at++) {
		if (!nesting && (at == name || strchr(":. ", at[-1])) &&
		    !strncmp(at, part, length)) {
			const char *rest = at + length;

			if (!*rest || *rest == '(' || (*rest == '<' && g_str_has_suffix(rest, ">")))
				return true;
		}
		nesting += (*at == '<' || *at == '(') - (nesting && (*at == '>' || *at == ')'));
	}
	return false;
}

bool name_matches(const char *pattern, const char *name)
{
	const char *parameters = strrchr(name, '(');
	g_autofree char *bare =
		parameters && parameters > name ? g_strndup(name, parameters - name) : NULL;

	return text_matches(pattern, name) || (bare && text_matches(pattern, bare));
}

static bool is_variant(const char *plain, const char *name)
{
	static const char *const kinds[] = { "sse", "ssse", "avx", "evex", "erms", "fma" };
	size_t length = strlen(plain);

	if (!g_str_has_prefix(name, "__") || strncmp(name + 2, plain, length) != 0 ||
	    name[2 + length] != '_')
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		if (g_str_has_prefix(name + 2 + length + 1, kinds[i]))
			return true;
	return false;
}

/* The C library's memcpy and memmove are the same code, under either name. */
static const char *twin_of(const char *plain)
{
	return !strcmp(plain, "memcpy") ? "memmove" : !strcmp(plain, "memmove") ? "memcpy" : plain;
}

enum name_fit name_fit(const char *typed, const char *name)
{
	if (!*typed || !*name)
		return NAME_DIFFERS;
	if (name_matches(typed, name))
		return NAME_FITS;
	if (is_last_part(typed, name))
		return NAME_FITS_UNQUALIFIED;
	if (!g_ascii_strcasecmp(typed, name))
		return NAME_FITS_IN_ANY_CASE;
	return is_variant(typed, name) || is_variant(twin_of(typed), name) ? NAME_FITS_AS_VARIANT
									   : NAME_DIFFERS;
}

char *name_stand_in(const char *module_path, unsigned start)
{
	return g_strdup_printf("%s+%#x", basename(module_path), start);
}
