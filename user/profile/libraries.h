/* What paths and names say about whose code they are, in each language. See profile/own.h. */
#pragma once

#include "profile/own.h"

/* What tells a program's own sources from the rest. The texts are its recording's. */
struct landmarks {
	const char *main; /* the source file of `main`, or NULL */
	const char *go_runtime; /* a source file of Go's package `runtime`, or NULL */
	bool is_go;
};

/* Takes each of a module's functions in turn. `file` may be empty. */
void landmarks_add(struct landmarks *landmarks, const char *function, const char *file);

enum rank rank_of_module(enum module_kind kind, const char *path);
/* Whether a module holds nothing but a language's library, whose sources would then deny it. */
bool module_is_language_library(const char *path);
enum rank rank_of_source(const struct landmarks *landmarks, const char *file);
/* Native code's name counts only without a source file: users specialise `std::hash` too. */
enum rank rank_of_name(const struct landmarks *landmarks, const char *function, bool has_source);
