/* From the names that linkers use to those that programmers do. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * The function that a symbol belongs to: C++ and Rust names demangled, without parameters, hashes,
 * symbol versions or the compiler's marks on copies and parts. The caller frees it.
 */
char *symbol_display_name(const char *symbol);

/* The same, but a cold part keeps its mark: for one that stands apart from its function. */
char *symbol_part_name(const char *symbol);

/* How much of a symbol comes before marks such as ".isra.0", ".part.1" and ".cold". */
size_t symbol_stem_length(const char *symbol);

/* For the split-off cold part of a function, how much of the symbol is the hot part's; else 0. */
size_t symbol_hot_length(const char *symbol);

bool symbol_is_mangled(const char *symbol);
