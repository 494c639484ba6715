#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

/* Spares the walk by character, without which a perf-script export of Python takes 13% more work.
 */
static bool is_plain(const char *text)
{
	for (;; text += strlen(ELLIPSIS)) {
		while (*text >= ' ' && *text < 0x7f)
			text++;
		if (!g_str_has_prefix(text, ELLIPSIS))
			return !*text;
	}
}

char *text_printable(const char *text)
{
	if (is_plain(text))
		return g_strdup(text);

	g_autofree char *valid = g_utf8_make_valid(text, -1);
	GString *safe = g_string_new(NULL);

	for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
		gunichar character = g_utf8_get_char(at);
		GUnicodeType type = g_unichar_type(character);

		if (type == G_UNICODE_CONTROL)
			g_string_append_printf(safe, "\\x%02x", character);
		else if (type == G_UNICODE_FORMAT || type == G_UNICODE_LINE_SEPARATOR ||
			 type == G_UNICODE_PARAGRAPH_SEPARATOR)
			g_string_append_printf(safe, "\\u%04x", character);
		else
			g_string_append_unichar(safe, character);
	}
	return g_string_free(safe, FALSE);
}

unsigned text_width(const char *text)
{
	unsigned width = 0;

	for (const char *at = text; *at; width++) {
		if (!(*at & 0x80)) {
			at++;
			continue;
		}

		gunichar character = g_utf8_get_char(at);

		width += g_unichar_iszerowidth(character) ? -1 : g_unichar_iswide(character);
		at = g_utf8_next_char(at);
	}
	return width;
}

bool text_matches(const char *pattern, const char *text)
{
	if (!strpbrk(pattern, "*?"))
		return !strcmp(pattern, text);

	/* GLib aborts on what is not UTF-8. */
	g_autofree char *valid_pattern = g_utf8_make_valid(pattern, -1);
	g_autofree char *valid_text = g_utf8_make_valid(text, -1);

	return g_pattern_match_simple(valid_pattern, valid_text);
}

bool text_has_any_part(const char *text, const char *const *parts)
{
	while (*parts && !strstr(text, *parts))
		parts++;
	return *parts;
}

bool text_has_any_prefix(const char *text, const char *const *prefixes)
{
	while (*prefixes && !g_str_has_prefix(text, *prefixes))
		prefixes++;
	return *prefixes;
}

enum { MOST_LISTED = 4 };

void brief_list_add(brief_list *list, const char *name)
{
	if (++list->count == 1)
		list->text = g_string_new(name);
	else if (list->count <= MOST_LISTED)
		g_string_append_printf(list->text, ", %s", name);
}

char *brief_list_finish(brief_list *list)
{
	if (list->count > MOST_LISTED)
		g_string_append_printf(list->text, " and %u more", list->count - MOST_LISTED);
	list->count = 0;
	return list->text ? g_string_free(g_steal_pointer(&list->text), FALSE) : NULL;
}

GStrv text_split_list(const char *text)
{
	GStrv items = g_strsplit_set(text, ",\r\n", -1);
	char **kept = items;

	for (char **item = items; *item; item++) {
		if (*g_strstrip(*item))
			*kept++ = *item;
		else
			g_free(*item);
	}
	*kept = NULL;
	return items;
}

char *text_line_value(const char *text, const char *key)
{
	for (const char *line = text; line && *line; line = strchr(line + 1, '\n')) {
		const char *start = line + (*line == '\n');

		if (g_str_has_prefix(start, key))
			return g_strndup(start + strlen(key), strcspn(start + strlen(key), "\n"));
	}
	return NULL;
}

bool text_to_number(const char *text, const char *what, uint64_t low, uint64_t high,
		    uint64_t *value, GError **error)
{
	g_autofree char *word = g_strstrip(g_strdup(text));
	bool hex = !g_ascii_strncasecmp(word, "0x", 2);
	guint64 number;

	if (!g_ascii_string_to_unsigned(hex ? word + 2 : word, hex ? 16 : 10, low, high, &number,
					NULL))
		return fail_usage(error,
				  "%s must be a whole number from %" PRIu64 " to %" PRIu64
				  ", not '%s'",
				  what, low, high, text);
	*value = number;
	return true;
}

struct unit {
	const char *suffix;
	double factor;
};

static bool to_quantity(const char *text, const struct unit *units, uint64_t *value)
{
	g_autofree char *word = g_strstrip(g_strdup(text));
	char *suffix;
	double number = g_ascii_strtod(word, &suffix);

	if (suffix == word)
		return false;
	for (g_strchug(suffix); units->suffix; units++) {
		double scaled = number * units->factor;

		if (!g_ascii_strcasecmp(suffix, units->suffix) && scaled >= 0 && scaled < 0x1p62) {
			*value = scaled + 0.25;
			return true;
		}
	}
	return false;
}

bool text_to_size(const char *text, const char *what, uint64_t *bytes, GError **error)
{
	static const struct unit units[] = {
		{ "", 1 },	   { "b", 1 },	     { "k", 0x1p10 },	{ "kb", 0x1p10 },
		{ "kib", 0x1p10 }, { "m", 0x1p20 },  { "mb", 0x1p20 },	{ "mib", 0x1p20 },
		{ "g", 0x1p30 },   { "gb", 0x1p30 }, { "gib", 0x1p30 }, { 0 },
	};

	return to_quantity(text, units, bytes) ||
	       fail_usage(error, "%s must be a size such as 4096, 64k or 2G, not '%s'", what, text);
}

bool text_to_duration(const char *text, const char *what, uint64_t *ns, GError **error)
{
	static const struct unit units[] = {
		{ "", 1e9 },   { "us", 1e3 },	{ "ms", 1e6 },	 { "s", 1e9 },
		{ "m", 60e9 }, { "min", 60e9 }, { "h", 3600e9 }, { 0 },
	};

	return to_quantity(text, units, ns) ||
	       fail_usage(error, "%s must be a time such as 1.5, 250ms or 2m, not '%s'", what,
			  text);
}

bool text_to_percent(const char *text, const char *what, double low, double high, double *percent,
		     GError **error)
{
	char *end;

	*percent = g_ascii_strtod(text, &end);
	if (end == text || end[strspn(end, "% \t\r\n")] || !(*percent >= low && *percent <= high))
		return fail_usage(error, "%s takes a percentage from %g to %g, not '%s'", what, low,
				  high, text);
	return true;
}

bool text_to_choice(const char *text, const char *what, const char *const *choices, int *choice,
		    GError **error)
{
	g_autofree char *word = g_strstrip(g_strdup(text));

	for (int i = 0; choices[i]; i++) {
		if (!g_ascii_strcasecmp(word, choices[i])) {
			*choice = i;
			return true;
		}
	}

	g_autofree char *list = g_strjoinv(", ", (char **)choices);

	return fail_usage(error, "%s cannot be '%s'; choose from: %s", what, text, list);
}

struct short_text text_count(uint64_t count)
{
	struct short_text result;
	char digits[24], *out = result.text;
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	*out = '\0';
	return result;
}
