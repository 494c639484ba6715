/* Reading single DWARF entries. */
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>
#include <stdbool.h>

/* `child` is a Dwarf_Die of the caller's. */
#define for_each_child(child, parent) \
	for (int more_ = dwarf_child(parent, child); !more_; more_ = dwarf_siblingof(child, child))

/* An attribute of the entry itself. */
static inline uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t otherwise)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) ? otherwise : number;
}

static inline const char *die_text(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

/* The entry that an attribute refers to. `target` may be `die`. */
bool die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *target);

/* An attribute of the entry, or of the abstract function or declaration behind it; or NULL. */
Dwarf_Attribute *die_inherited(Dwarf_Die die, unsigned name, Dwarf_Attribute *attribute);

/*
 * A function's name as symbol_display_name would give it, or NULL. The caller frees it. DWARF has
 * no links to parents, so `families` remembers a GArray of children for each entry that was passed.
 */
char *die_function_name(GHashTable *families, Dwarf_Die *function);
