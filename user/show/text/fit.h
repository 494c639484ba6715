/* Making printable text fit some columns, at the least cost. The caller frees what is returned. */
#pragma once

#include <glib.h>

/* How many bytes go on a line: up to a space, or else a joint in a name. At least one character. */
size_t fit_line_length(const char *text, unsigned room);
/* Broken into lines, of which all but the first are indented. A `room` of 0 is no limit. */
char *fit_wrapped(const char *text, unsigned room);
/* The bytes of spaces and a tree's branches with which the text begins. */
size_t fit_indent_length(const char *text);

/* As much of one end as fits beside an ellipsis. An indent stays. */
char *fit_beginning(const char *text, unsigned room);
char *fit_ending(const char *text, unsigned room);
char *fit_both_ends(const char *text, unsigned room);
/* A function's name loses its scopes first, then what follows its method. */
char *fit_name(const char *name, unsigned room);
/* "file:line  text" keeps at least its place. */
char *fit_source(const char *text, unsigned room);

/* For each path, the ending that tells its file from the others. Only the array is new. */
const char **fit_path_endings(const char *const *paths, size_t count);
/* Without as many directories before `ending` as it takes. */
char *fit_path(const char *path, const char *ending, unsigned room);

/* For each module, where its version begins, as in ".so.6"; or its end. Only the array is new. */
const char **fit_module_versions(const char *const *modules, size_t count);

/* For each stack, a flag for each frame from the leaf, in `storage`: it tells it from another. */
const char **fit_stack_frames(const char *const *stacks, size_t count, GStringChunk *storage);
/* The leaf, the flagged frames, and as many others as fit, from the leaf. "[+3]" counts the rest.
 */
char *fit_stack(const char *stack, const char *flags, unsigned room);
