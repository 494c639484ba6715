/* How well what a user typed fits the name of a function. */
#pragma once

/* Worst first. Take the names that fit best. */
enum name_fit {
	NAME_DIFFERS,
	NAME_FITS_IN_ANY_CASE,
	NAME_FITS_UNQUALIFIED, /* "Parser::next" or "next" for "app::Parser::next<int>(int)" */
	NAME_FITS, /* itself, or a pattern with * and ? */
};

enum name_fit name_fit(const char *typed, const char *name);
