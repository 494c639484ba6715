/* Stores a sample's callers, each stack once. */
#include "reduce/state.h"

static uint32_t add_call(struct reducer *reducer, uint32_t caller, uint32_t location)
{
	struct call call = { caller, location };

	return table_intern(&reducer->recording->calls, call);
}

static uint32_t add_cut(struct reducer *reducer, uint32_t caller)
{
	struct recording *recording = reducer->recording;
	struct module module = { MODULE_CUT, recording_string(recording, "[cut]") };
	struct location location = { .module = table_intern(&recording->modules, module) };

	reducer->cut_stacks++;
	return add_call(reducer, caller, table_intern(&recording->locations, location));
}

/* chain[0] is where the mode was left, which is the sampled address unless `has_callee`. */
static uint32_t add_chain(struct reducer *reducer, struct program *program, uint32_t stack,
			  const uint64_t *chain, uint32_t depth, bool has_callee)
{
	for (uint32_t i = depth; i-- > !has_callee;)
		stack = add_call(
			reducer, stack,
			reducer_locate(reducer, program, chain[i], i ? LOCATION_RETURN : 0));
	return stack;
}

/* A frame-pointer walk through code without frames wanders off into data. */
static uint32_t plausible_depth(struct program *program, const uint64_t *chain, uint32_t depth)
{
	for (uint32_t i = 1; i < depth; i++) {
		const struct mapping *mapping = space_find(&program->space, chain[i] - 1);

		if (!mapping || !mapping->executable)
			return i;
	}
	return depth;
}

uint32_t stack_of(struct reducer *reducer, struct program *program,
		  const struct sample_record *sample)
{
	if (!sample->chain)
		return sample->flags & SAMPLE_STACK_WANTED ? add_cut(reducer, 0) : 0;

	const uint64_t *user = sample->chain + sample->kernel_depth;
	uint32_t user_depth = plausible_depth(program, user, sample->user_depth), stack = 0;

	if (user_depth < sample->user_depth || sample->flags & SAMPLE_USER_CHAIN_CUT)
		stack = add_cut(reducer, stack);
	stack = add_chain(reducer, program, stack, user, user_depth, is_kernel_address(sample->ip));
	if (sample->flags & SAMPLE_KERNEL_CHAIN_CUT)
		stack = add_cut(reducer, stack);
	return add_chain(reducer, program, stack, sample->chain, sample->kernel_depth, false);
}
