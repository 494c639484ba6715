#include "base/name.h"

#include <glib.h>
#include <string.h>

#include "base/name_tree.h"
#include "base/text.h"

static bool item_fits(const struct name_node *typed, const struct name_node *item, bool whole);

/* An ellipsis stands for any number of arguments. */
static bool arguments_fit(const struct name_node *typed, const struct name_node *list)
{
	uint32_t t = 0, after_gap = 0, gap_end = 0, count = typed->children.count;

	for (uint32_t n = 0; n < list->children.count || t < count;) {
		const struct name_node *wanted = t < count ? &typed->children.items[t] : NULL;

		if (wanted &&
		    (excerpt_is(wanted->text, ELLIPSIS) || excerpt_is(wanted->text, "..."))) {
			after_gap = ++t;
			gap_end = n;
		} else if (wanted && n < list->children.count &&
			   item_fits(wanted, &list->children.items[n], true)) {
			t++;
			n++;
		} else if (after_gap && gap_end < list->children.count) {
			t = after_gap;
			n = ++gap_end;
		} else {
			return false;
		}
	}
	return true;
}

/* Any list may be left out. */
static bool part_fits(const struct name_node *typed, const struct name_node *part)
{
	uint32_t t = 0;

	if (excerpt_compare(typed->text, part->text))
		return false;
	for_each(list, &part->children)
		t += t < typed->children.count &&
		     !excerpt_compare(typed->children.items[t].lead, list->lead) &&
		     arguments_fit(&typed->children.items[t], list);
	return t == typed->children.count;
}

/* So may outer scopes; and unless `whole`, the words before the name, such as "thunk to". */
static bool item_fits(const struct name_node *typed, const struct name_node *item, bool whole)
{
	uint32_t n = item->children.count;

	for (uint32_t t = typed->children.count; t--;) {
		const struct name_node *wanted = &typed->children.items[t];

		if (!n || !part_fits(wanted, &item->children.items[--n]))
			return false;
		if (!t && !whole && !wanted->lead.length)
			return !n || strchr(":./ ", item->children.items[n].text.text[-1]);
		while (!part_continues(typed, t) && part_continues(item, n))
			n--;
		if (excerpt_compare(wanted->lead, item->children.items[n].lead))
			return false;
	}
	return !n || !whole;
}

bool name_is_short_for_tree(const char *typed, const struct name_node *tree)
{
	g_auto(name_tree) wanted = name_tree_parse(typed);

	return item_fits(&wanted, tree, false);
}

bool name_is_short_for(const char *typed, const char *name)
{
	size_t word = strspn(typed, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");

	if (!memmem(name, strlen(name), typed, word))
		return false;

	g_auto(name_tree) full = name_tree_parse(name);

	return name_is_short_for_tree(typed, &full);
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
	if (name_is_short_for(typed, name))
		return NAME_FITS_UNQUALIFIED;
	if (!g_ascii_strcasecmp(typed, name))
		return NAME_FITS_IN_ANY_CASE;
	return is_variant(typed, name) || is_variant(twin_of(typed), name) ? NAME_FITS_AS_VARIANT
									   : NAME_DIFFERS;
}

static bool path_ends_with(const char *path, const char *ending)
{
	size_t length = strlen(ending);

	return path && length && g_str_has_suffix(path, ending) &&
	       (strlen(path) == length || path[strlen(path) - length - 1] == '/');
}

/* Whether `tags` is some of "@module", "@file", ":line" and "#number", all true of the function. */
static bool tags_fit(const char *tags, const struct full_name *function)
{
	g_autofree char *number =
		g_strdup_printf(function->file && *function->file ? ":%u" : "#%x", function->line);
	g_autofree char *places = g_strndup(
		tags, strlen(tags) - (g_str_has_suffix(tags, number) ? strlen(number) : 0));

	if (*places != '@')
		return !*places;
	if (path_ends_with(function->module, places + 1))
		return true;
	for (char *at = places; at; at = strchr(at + 1, '@')) {
		*at = '\0';
		if (path_ends_with(function->file, at + 1) &&
		    (at == places || path_ends_with(function->module, places + 1)))
			return true;
		*at = '@';
	}
	return false;
}

enum name_fit function_fit(const char *typed, const struct full_name *function)
{
	enum name_fit fit = name_fit(typed, function->name);

	for (const char *tags = typed; !fit && *tags && (tags = strpbrk(tags + 1, "@#"));) {
		g_autofree char *name = g_strndup(typed, tags - typed);

		if (tags_fit(tags, function))
			fit = name_fit(name, function->name);
	}
	return fit;
}

char *name_stand_in(const char *module_path, unsigned start)
{
	return g_strdup_printf("%s+%#x", basename(module_path), start);
}
