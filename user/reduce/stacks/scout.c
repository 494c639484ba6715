#include "reduce/stacks/scout.h"

#include "reduce/stacks/steps.h"
#include "reduce/stacks/unwind.h"

struct stack_scout {
	struct unwinder unwinder;
	struct program program; /* a copy, since looking up a mapping leaves a hint */
	step_list recent;
};

struct stack_scout *stack_scout_new(const struct sites *sites)
{
	struct recording *recording = sites->locator->recording;
	struct stack_scout *scout = g_new0(struct stack_scout, 1);

	/* These bring the indexes up to date. */
	(void)table_find_key(&recording->locations, &(struct location){ 0 },
			     sizeof(struct location));
	(void)table_find_key(&recording->calls, &(struct call){ 0 }, sizeof(struct call));
	scout->unwinder.sites = *sites;
	scout->unwinder.sites.is_copy = true;
	scout->unwinder.sites.peek = NULL;
	scout->unwinder.sites.program = &scout->program;
	return scout;
}

void stack_scout_free(struct stack_scout *scout)
{
	array_free(&scout->unwinder.frames);
	array_free(&scout->recent);
	g_free(scout);
}

void stack_scout_look(struct stack_scout *scout, const struct program *program,
		      const struct record *record, struct scouted_stack *found)
{
	struct unwinder *unwinder = &scout->unwinder;

	if (!record->sample.user_registers || sample_lacks_kernel_chain(&record->sample) ||
	    record->sample.flags & (SAMPLE_UNWOUND | SAMPLE_BRANCHES_ARE_CALLS))
		return;
	scout->program.space = program->space;
	unwinder->sites.fell_short = false;
	if (unwind(unwinder, record) || unwinder->gap || unwinder->sites.fell_short)
		return;

	uint32_t *frames = unwinder->frames.items, depth = unwinder->frames.count;

	for (uint32_t i = 0; i < depth / 2; i++) {
		uint32_t outer = frames[depth - 1 - i];

		frames[depth - 1 - i] = frames[i];
		frames[i] = outer;
	}

	uint32_t known = steps_share(&scout->recent, frames, depth);

	for (found->caller = known ? array_last(&scout->recent)->row : 0; known < depth; known++) {
		struct call call = { .caller = found->caller, .location = frames[known] };
		uint32_t row = table_find_shared(&unwinder->sites.recording->calls, call);

		if (row == TABLE_ABSENT)
			break;
		array_push(&scout->recent, (struct step){ frames[known], found->caller = row });
	}
	if (depth - known > G_N_ELEMENTS(found->new_frames))
		return;
	for (found->count = 0; known < depth; known++)
		found->new_frames[found->count++] = frames[known];
	found->space_version = program->space.version;
}
