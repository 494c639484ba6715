#include "binary/die.h"

#include <dwarf.h>

#include "base/sort.h"
#include "binary/demangle.h"

enum { MOST_LINKS = 16, MOST_ANCESTORS = 32 };

struct child {
	uint64_t offset;
};

/* DWARF has no links to parents, so the way to an entry is found from above, and remembered. */
struct family {
	ARRAY(struct child) children;
};

static void free_family(void *data)
{
	struct family *family = data;

	array_free(&family->children);
	g_free(family);
}

GHashTable *die_families_new(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, free_family);
}

/* Moves `die` to its child that is, or holds, the entry at an offset. */
static bool step_towards(GHashTable *families, Dwarf_Die *die, uint64_t offset)
{
	struct family *family = g_hash_table_lookup(families, die->addr);
	Dwarf_Die child;

	if (!family) {
		family = g_new0(struct family, 1);
		for_each_child(&child, die)
			array_push(&family->children, (struct child){ dwarf_dieoffset(&child) });
		g_hash_table_insert(families, die->addr, family);
	}

	uint32_t before = array_count_up_to(&family->children, offset);

	return before && dwarf_offdie(dwarf_cu_getdwarf(die->cu),
				      family->children.items[before - 1].offset, die);
}

static const char *scope_name(Dwarf_Die *scope)
{
	switch (dwarf_tag(scope)) {
	case DW_TAG_namespace:
		return dwarf_diename(scope) ?: "(anonymous namespace)";
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
		return dwarf_diename(scope) ?: "{unnamed type}";
	case DW_TAG_subprogram:
		return dwarf_diename(scope);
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
		if (!die_follow(&declaration, DW_AT_abstract_origin, &declaration) &&
		    !die_follow(&declaration, DW_AT_specification, &declaration))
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
	Dwarf_Attribute attribute;
	const char *symbol = dwarf_formstring(
		dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute)
			?: dwarf_attr_integrate(function, DW_AT_MIPS_linkage_name, &attribute));

	/* One that is not mangled is an internal alias, such as glibc's __GI_strlen. */
	if (symbol && symbol_is_mangled(symbol))
		return symbol_display_name(symbol);

	const char *name = dwarf_diename(function);

	return name && *name ? qualified_name(families, *function, name) : NULL;
}
