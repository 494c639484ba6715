#include "profile/frames.h"

unsigned frames_at(const struct recording *recording, uint32_t location,
		   struct frame frames[MOST_INLINE_DEPTH])
{
	const struct place *place = &recording->names.places.items[location];
	uint32_t row = place->scope;
	unsigned count = 0;

	do {
		const struct scope *scope = &recording->names.scopes.items[row];

		count = MIN(count, MOST_INLINE_DEPTH - 1);
		frames[count++] = (struct frame){ .function = scope->function,
						  .module = place->module,
						  .scope = row,
						  .inlined = scope->inlined_at };
		row = scope->inlined_at;
	} while (row);
	return count;
}

uint32_t scope_real_function(const struct recording *recording, uint32_t scope)
{
	const struct scope *scopes = recording->names.scopes.items;

	while (scopes[scope].inlined_at)
		scope = scopes[scope].inlined_at;
	return scopes[scope].function;
}

static uint32_t push_location(const struct stack_builder *builder, uint32_t caller,
			      uint32_t location, bool no_inlined)
{
	struct frame frames[MOST_INLINE_DEPTH];

	for (unsigned n = frames_at(builder->run->recording, location, frames); n--;)
		if (!no_inlined || !frames[n].inlined)
			caller = builder->push(builder->context, caller, &frames[n]);
	g_assert(caller);
	return caller;
}

uint32_t stack_build(struct stack_builder *builder, uint32_t stack, uint32_t location,
		     bool leaf_without_inlined)
{
	const struct run *run = builder->run;

	if (stack >= builder->known.count)
		array_resize(&builder->known, run_call_count(run));
	for (; stack && !builder->known.items[stack]; stack = run_call(run, stack)->caller)
		array_push(&builder->waiting, stack);

	uint32_t built = builder->known.items[stack];

	while (builder->waiting.count) {
		stack = builder->waiting.items[--builder->waiting.count];
		built = builder->known.items[stack] = push_location(
			builder, built, run_call(run, stack)->location, builder->no_inlined);
	}
	return push_location(builder, built, location, builder->no_inlined || leaf_without_inlined);
}

void stack_builder_free(struct stack_builder *builder)
{
	array_free(&builder->known);
	array_free(&builder->waiting);
}
