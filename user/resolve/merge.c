#include "resolve/merge.h"

void merge_begin(struct merge *merge, struct recording *to, const struct names *from,
		 const struct pool *from_strings)
{
	*merge = (struct merge){
		.to = to,
		.from = from,
		.from_strings = from_strings,
		.strings = g_new0(uint32_t, from_strings->texts.count),
		.functions = g_new0(uint32_t, from->functions.count),
		.scopes = g_new0(uint32_t, from->scopes.count),
		.bodies = g_new0(uint32_t, from->bodies.count),
	};
}

void merge_end(struct merge *merge)
{
	g_free(merge->strings);
	g_free(merge->functions);
	g_free(merge->scopes);
	g_free(merge->bodies);
}

static uint32_t merge_string(struct merge *merge, uint32_t string)
{
	if (string && !merge->strings[string])
		merge->strings[string] =
			pool_intern(&merge->to->strings, pool_text(merge->from_strings, string));
	return merge->strings[string];
}

static uint32_t merge_function(struct merge *merge, uint32_t row)
{
	struct function function = merge->from->functions.items[row];

	if (!row || merge->functions[row])
		return merge->functions[row];
	function.name = merge_string(merge, function.name);
	function.file = merge_string(merge, function.file);
	return merge->functions[row] = table_intern(&merge->to->names.functions, function);
}

static uint32_t merge_scope(struct merge *merge, uint32_t row)
{
	const struct scope *scopes = merge->from->scopes.items;

	/* Callers first. A loop rather than recursion, since a file may hold a chain of any length.
	 */
	while (row && !merge->scopes[row]) {
		uint32_t outer = row;

		while (scopes[outer].inlined_at && !merge->scopes[scopes[outer].inlined_at])
			outer = scopes[outer].inlined_at;

		struct scope scope = scopes[outer];

		scope.function = merge_function(merge, scope.function);
		scope.file = merge_string(merge, scope.file);
		scope.inlined_at = merge->scopes[scope.inlined_at];
		merge->scopes[outer] = table_intern(&merge->to->names.scopes, scope);
		if (!merge->scopes[outer])
			break;
	}
	return merge->scopes[row];
}

void merge_code(struct merge *merge, const struct body *from, struct body *to)
{
	struct names *names = &merge->to->names;

	if (!from->code_size)
		return;
	array_reserve(&names->code, from->code_size);
	memcpy(names->code.items + names->code.count, merge->from->code.items + from->code,
	       from->code_size);
	to->code = names->code.count;
	to->code_size = from->code_size;
	names->code.count += from->code_size;
}

uint32_t merge_body(struct merge *merge, uint32_t row)
{
	const struct body *from = &merge->from->bodies.items[row];
	struct names *names = &merge->to->names;
	struct body body = *from;

	if (!row || merge->bodies[row])
		return merge->bodies[row];
	body.function = merge_function(merge, body.function);
	body.symbol = merge_string(merge, body.symbol);
	body.tier = merge_string(merge, body.tier);
	body.first_line = body.line_count ? names->lines.count : 0;
	for (uint32_t i = 0; i < body.line_count; i++) {
		struct line line = merge->from->lines.items[from->first_line + i];

		line.scope = merge_scope(merge, line.scope);
		array_push(&names->lines, line);
	}
	merge_code(merge, from, &body);
	array_push(&names->bodies, body);
	return merge->bodies[row] = names->bodies.count - 1;
}

struct place merge_place(struct merge *merge, uint32_t row)
{
	struct place place = merge->from->places.items[row];

	place.body = merge_body(merge, place.body);
	place.scope = merge_scope(merge, place.scope);
	place.reason = merge_string(merge, place.reason);
	return place;
}

void merge_label(struct merge *merge, const struct label *label)
{
	array_push(&merge->to->names.labels, (struct label){ label->address, label->module,
							     merge_string(merge, label->name) });
}

void merge_source_file(struct merge *merge, const struct source_file *file)
{
	array_push(&merge->to->names.source_files,
		   (struct source_file){ merge_string(merge, file->path),
					 merge_string(merge, file->hash), file->module });
}
