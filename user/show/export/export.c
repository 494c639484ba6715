#include "show/export/export.h"

#include "base/text.h"

GPtrArray *export_function_names(const struct stacks *stacks)
{
	GPtrArray *names = g_ptr_array_new_full(stacks->functions.count, g_free);

	for_each(function, &stacks->functions) {
		const char *module = basename(stacks_text(stacks, function->module) ?: "[unknown]");
		g_autofree char *nameless =
			function->name ? NULL
				       : g_strdup_printf(*module == '[' ? "%s" : "[%s]", module);

		g_ptr_array_add(names,
				text_printable(nameless ?: stacks_text(stacks, function->name)));
	}
	return names;
}
