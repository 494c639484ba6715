/* How well what a user typed fits the name of a function. */
#pragma once

#include <stdbool.h>

/* Whether a name, with its parameters or without, matches a pattern that may have * and ?. */
bool name_matches(const char *pattern, const char *name);

/* Worst first. Take the names that fit best. */
enum name_fit {
	NAME_DIFFERS,
	NAME_FITS_AS_VARIANT, /* "strlen" for the C library's "__strlen_avx2" */
	NAME_FITS_IN_ANY_CASE,
	NAME_FITS_UNQUALIFIED, /* "Parser::next" or "next" for "app::Parser::next<int>(int)" */
	NAME_FITS, /* see name_matches */
};

enum name_fit name_fit(const char *typed, const char *name);

/* The kernel has a `memcpy` too, which must not hide the C library's. */
static inline bool name_fits_best(enum name_fit fit, enum name_fit best)
{
	return fit == best || fit == NAME_FITS_AS_VARIANT;
}

/* What people see in place of a missing name, such as "libz.so.1+0x2f10". The caller frees it. */
char *name_stand_in(const char *module_path, unsigned start);
