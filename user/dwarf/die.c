#include "dwarf/die.h"

#include <dwarf.h>

#include "base/sort.h"
#include "elf/demangle.h"

enum { MOST_LINKS = 16, MOST_ANCESTORS = 32 };

bool die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *target)
{
	Dwarf_Attribute attribute;
	Dwarf_Die found;

	if (!dwarf_attr(die, name, &attribute))
		return false;
	/* libdw 0.188 follows a reference into dwz's shared file only under its older name. */
	if (attribute.form == DW_FORM_ref_sup4)
		attribute.form = DW_FORM_GNU_ref_alt;
	if (!dwarf_formref_die(&attribute, &found))
		return false;
	*target = found;
	return true;
}

static bool step_to_origin(Dwarf_Die *die)
{
	return die_follow(die, DW_AT_abstract_origin, die) ||
	       die_follow(die, DW_AT_specification, die);
}

Dwarf_Attribute *die_inherited(Dwarf_Die die, unsigned name, Dwarf_Attribute *attribute)
{
	for (int links = 0; !dwarf_attr(&die, name, attribute); links++)
		if (links == MOST_LINKS || !step_to_origin(&die))
			return NULL;
	return attribute;
}

static const char *inherited_text(const Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(die_inherited(*die, name, &attribute));
}

/* Moves `die` to its child that is, or holds, the entry at an offset. */
static bool step_towards(GHashTable *families, Dwarf_Die *die, uint64_t offset)
{
	GArray *children = g_hash_table_lookup(families, die->addr); /* their offsets */
	Dwarf_Die child;

	if (!children) {
		children = g_array_new(FALSE, FALSE, sizeof(uint64_t));
		for_each_child(&child, die)
			g_array_append_vals(children, &(uint64_t){ dwarf_dieoffset(&child) }, 1);
		g_hash_table_insert(families, die->addr, children);
	}

	uint32_t before = count_up_to(children->data, children->len, sizeof(uint64_t), offset);

	return before && dwarf_offdie(dwarf_cu_getdwarf(die->cu),
				      g_array_index(children, uint64_t, before - 1), die);
}

static const char *scope_name(Dwarf_Die *scope)
{
	switch (dwarf_tag(scope)) {
	case DW_TAG_namespace:
		return inherited_text(scope, DW_AT_name) ?: "(anonymous namespace)";
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
		return inherited_text(scope, DW_AT_name) ?: "{unnamed type}";
	case DW_TAG_subprogram:
		return inherited_text(scope, DW_AT_name);
	}
	return NULL;
}

static bool has_scopes(Dwarf_Die *unit)
{
	int language = dwarf_srclang(unit);

	return language != DW_LANG_C89 && language != DW_LANG_C && language != DW_LANG_C99 &&
	       language != DW_LANG_C11 && language != DW_LANG_Go;
}

/* gcc gives no linkage name to a function that is local to its file, or to a lambda. */
static char *qualified_name(GHashTable *families, Dwarf_Die declaration, const char *name)
{
	GString *text = g_string_new(NULL);
	Dwarf_Die scope;

	for (int i = 0; i < MOST_LINKS; i++)
		if (!step_to_origin(&declaration))
			break;

	uint64_t offset = dwarf_dieoffset(&declaration);
	bool scoped = dwarf_diecu(&declaration, &scope, NULL, NULL) && has_scopes(&scope);

	for (int i = 0; scoped && i < MOST_ANCESTORS && step_towards(families, &scope, offset) &&
			scope.addr != declaration.addr;
	     i++)
		if (scope_name(&scope))
			g_string_append_printf(text, "%s::", scope_name(&scope));
	return g_string_free(g_string_append(text, name), FALSE);
}

char *die_function_name(GHashTable *families, Dwarf_Die *function)
{
	const char *symbol = inherited_text(function, DW_AT_linkage_name)
				     ?: inherited_text(function, DW_AT_MIPS_linkage_name);

	/* One that is not mangled is an internal alias, such as glibc's __GI_strlen. */
	if (symbol && symbol_is_mangled(symbol))
		return symbol_display_name(symbol);

	const char *name = inherited_text(function, DW_AT_name);

	return name && *name ? qualified_name(families, *function, name) : NULL;
}
