/* How well what a user typed fits the name of a function. */
#pragma once

#include <stdbool.h>

struct name_node;

/* Whether a name, with its parameters or without, matches a pattern that may have * and ?. */
bool name_matches(const char *pattern, const char *name);

/* Whether `typed` is the name less some outer scopes, lists of arguments, or arguments as "…". */
bool name_is_short_for(const char *typed, const char *name);
/* The same for a name that is parsed already. */
bool name_is_short_for_tree(const char *typed, const struct name_node *tree);

/* Worst first. Take the names that fit best. */
enum name_fit {
	NAME_DIFFERS,
	NAME_FITS_AS_VARIANT, /* "strlen" for the C library's "__strlen_avx2" */
	NAME_FITS_IN_ANY_CASE,
	NAME_FITS_UNQUALIFIED, /* "next" or "Parser<…>::next" for "app::Parser<T>::next(int)" */
	NAME_FITS, /* see name_matches */
};

enum name_fit name_fit(const char *typed, const char *name);

/* All that tells a function from others. What is unknown is NULL, "" or 0. */
struct full_name {
	const char *name, *module;
	const char *file; /* where it is declared */
	unsigned line; /* without a file, any number that keeps namesakes apart */
};

/* As name_fit, but also takes what short_names adds to namesakes, as in "init@parser.c". */
enum name_fit function_fit(const char *typed, const struct full_name *function);

/* The kernel has a `memcpy` too, which must not hide the C library's. */
static inline bool name_fits_best(enum name_fit fit, enum name_fit best)
{
	return fit == best || fit == NAME_FITS_AS_VARIANT;
}

/* What people see in place of a missing name, such as "libz.so.1+0x2f10". The caller frees it. */
char *name_stand_in(const char *module_path, unsigned start);
