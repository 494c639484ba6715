#include "profile/frames.h"

#include "base/memory.h"

unsigned frames_from(const struct recording *recording, uint32_t location, uint32_t row,
		     struct frame frames[MOST_INLINE_DEPTH])
{
	const struct place *place = &recording->names.places.items[location];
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

uint32_t scope_outermost(const struct recording *recording, uint32_t scope)
{
	const struct scope *scopes = recording->names.scopes.items;

	while (scopes[scope].inlined_at)
		scope = scopes[scope].inlined_at;
	return scope;
}

static uint32_t push_location(const struct stack_builder *builder, uint32_t caller,
			      uint32_t location, uint32_t scope)
{
	struct frame frames[MOST_INLINE_DEPTH];

	for (unsigned n = frames_from(builder->run->recording, location, scope, frames); n--;)
		if (!builder->no_inlined || !frames[n].inlined)
			caller = builder->push(builder->context, caller, &frames[n]);
	g_assert(caller);
	return caller;
}

uint32_t stack_build(struct stack_builder *builder, uint32_t stack, uint32_t location,
		     uint32_t scope)
{
	const struct run *run = builder->run;

	if (stack >= builder->known.count)
		array_resize(&builder->known, run_call_count(run));
	for (; stack && !builder->known.items[stack]; stack = run_call(run, stack)->caller)
		array_push(&builder->waiting, stack);

	uint32_t built = builder->known.items[stack];

	while (builder->waiting.count) {
		stack = builder->waiting.items[--builder->waiting.count];

		uint32_t call = run_call(run, stack)->location;

		built = builder->known.items[stack] = push_location(
			builder, built, call, run->recording->names.places.items[call].scope);
	}
	return push_location(builder, built, location, scope);
}

void stack_builder_free(struct stack_builder *builder)
{
	size_t size = builder->known.count * sizeof(*builder->known.items);

	array_free(&builder->known);
	array_free(&builder->waiting);
	memory_freed(size);
}
