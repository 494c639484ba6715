#include "show/export/export.h"

#include "base/text.h"

bool export_stacks(const struct export_request *request, struct stacks *stacks, bool timed,
		   stack_visitor *visit, void *context, GError **error)
{
	stacks_init(stacks,
		    &(struct stack_options){ .timed = timed, .visit = visit, .context = context });
	for (unsigned i = 0; i < request->recording_count; i++)
		if (!stacks_add(stacks, request->recordings[i], request->filter, error))
			return false;
	return true;
}

GPtrArray *export_routine_names(const struct stacks *stacks)
{
	GPtrArray *names = g_ptr_array_new_full(stacks->routines.count, g_free);

	for_each(routine, &stacks->routines) {
		const char *module = basename(stacks_text(stacks, routine->module) ?: "[unknown]");
		g_autofree char *nameless =
			routine->name ? NULL
				      : g_strdup_printf(*module == '[' ? "%s" : "[%s]", module);

		g_ptr_array_add(names,
				text_printable(nameless ?: stacks_text(stacks, routine->name)));
	}
	return names;
}
