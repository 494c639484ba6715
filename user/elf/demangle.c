#include "elf/demangle.h"

#include <glib.h>
#include <setjmp.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

enum { LONGEST_NAME = 256 << 10 };

/* One that ends in a dot needs a number after it: Go's `maps.clone` is a function of its own. */
static const char *const copy_marks[] = {
	"cold", "cold.",	"part.",      "isra.",	     "constprop.", "clone.",
	"warm", "specialized.", "localalias", "localalias.", "argprom",	   NULL,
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
	size_t hot = without_mark(symbol, length,
				  (const char *const[]){ "cold", "cold.", "warm", NULL });

	return hot < length ? hot : 0;
}

bool symbol_is_mangled(const char *symbol)
{
	return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

struct demangled {
	GString *text;
	jmp_buf too_long;
};

static void append(const char *piece, size_t size, void *context)
{
	struct demangled *name = context;

	if (name->text->len + size > LONGEST_NAME)
		longjmp(name->too_long, 1);
	g_string_append_len(name->text, piece, (gssize)size);
}

/* A symbol refers back to its own parts, so a few hundred bytes can spell out to terabytes. */
static char *demangle(int (*demangler)(const char *, int, demangle_callbackref, void *),
		      const char *symbol)
{
	struct demangled name = { .text = g_string_new(NULL) };

	if (setjmp(name.too_long))
		return g_string_free(name.text, TRUE);
	return g_string_free(name.text, !demangler(symbol, DMGL_AUTO, append, &name));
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
	g_autofree char *plain = NULL;

	if (symbol_is_mangled(stem))
		plain = demangle(rust_demangle_callback, stem)
				?: demangle(cplus_demangle_v3_callback, stem);
	return g_strconcat(plain ?: stem, stub, NULL);
}

char *symbol_part_name(const char *symbol)
{
	g_autofree char *name = symbol_display_name(symbol);
	const char *mark = g_str_has_suffix(symbol, ".warm") ? ".warm" : ".cold";

	return g_strconcat(name, symbol_hot_length(symbol) ? mark : "", NULL);
}
