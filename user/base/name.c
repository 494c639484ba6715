#include "base/name.h"

#include <glib.h>
#include <string.h>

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

	return g_pattern_match_simple(pattern, name) ||
	       (bare && g_pattern_match_simple(pattern, bare));
}

enum name_fit name_fit(const char *typed, const char *name)
{
	if (!*typed || !*name)
		return NAME_DIFFERS;
	if (name_matches(typed, name))
		return NAME_FITS;
	if (is_last_part(typed, name))
		return NAME_FITS_UNQUALIFIED;
	return g_ascii_strcasecmp(typed, name) ? NAME_DIFFERS : NAME_FITS_IN_ANY_CASE;
}
