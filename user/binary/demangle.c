#include "binary/demangle.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

/* One that ends in a dot needs a number after it: Go's `maps.clone` is a function of its own. */
static const char *const copy_marks[] = {
	"cold",		"cold.",      "part.",	     "isra.",	"constprop.", "clone.",
	"specialized.", "localalias", "localalias.", "argprom", NULL,
};
/* These keep apart static functions of one name that link-time optimisation brought together. */
static const char *const namesake_marks[] = { "lto_priv.", "llvm.", "__uniq.", NULL };

/* The length without a final mark and its dot; the same length if there is none. */
static size_t without_mark(const char *symbol, size_t length, const char *const *marks)
{
	size_t end = length;

	if (!memchr(symbol, '.', length))
		return length;
	while (g_ascii_isdigit(symbol[end - 1]))
		end--;
	for (; *marks; marks++) {
		size_t size = strlen(*marks);

		if (end > size + 1 && symbol[end - size - 1] == '.' &&
		    !memcmp(symbol + end - size, *marks, size) &&
		    (symbol[end - 1] == '.') == (end < length))
			return end - size - 1;
	}
	return length;
}

static size_t without_copy_marks(const char *symbol, size_t length)
{
	for (size_t shorter; (shorter = without_mark(symbol, length, copy_marks)) < length;)
		length = shorter;
	return length;
}

size_t symbol_stem_length(const char *symbol)
{
	return without_copy_marks(symbol, strlen(symbol));
}

size_t symbol_hot_length(const char *symbol)
{
	if (!strchr(symbol, '.'))
		return 0;

	size_t length = strlen(symbol);
	size_t hot = without_mark(symbol, length, (const char *const[]){ "cold", "cold.", NULL });

	return hot < length ? hot : 0;
}

bool symbol_is_mangled(const char *symbol)
{
	return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

char *symbol_display_name(const char *symbol)
{
	size_t length = strcspn(symbol, "@") ?: strlen(symbol), before;
	const char *stub = g_str_has_suffix(symbol + length, "@plt") ? "@plt" : "";

	do {
		before = length;
		length = without_mark(symbol, without_copy_marks(symbol, length), namesake_marks);
	} while (length < before);

	g_autofree char *stem = g_strndup(symbol, length);
	char *plain = symbol_is_mangled(stem) ? cplus_demangle(stem, DMGL_AUTO) : NULL;
	char *name = g_strconcat(plain ?: stem, stub, NULL);

	free(plain);
	return name;
}

char *symbol_part_name(const char *symbol)
{
	g_autofree char *name = symbol_display_name(symbol);

	return g_strconcat(name, symbol_hot_length(symbol) ? ".cold" : "", NULL);
}
