#include "resolve/timer_states.h"

#include "base/text.h"
#include "base/sort.h"
#include "x86/instruction.h"

/* What a function's name says of the timer. */
enum role {
	ROLE_NONE,
	/* Of a call. */
	ROLE_BEGINS, /* it starts the timer, which does not run on entry to its caller */
	ROLE_RESUMES,
	ROLE_STOPS,
	ROLE_FINISHES, /* it stops the timer, and all timed code leads to it */
	ROLE_RESETS, /* what came before does not count */
	ROLE_LOOPS, /* the timer runs for as long as the loop that calls it does */
	/* Of a frame. */
	ROLE_HARNESS,
	ROLE_TIMED,
};

static const struct {
	enum harness harness;
	enum role role;
	const char *pattern;
} roles[] = {
	{ HARNESS_GOOGLE, ROLE_BEGINS, "benchmark::State::StartKeepRunning" },
	{ HARNESS_GOOGLE, ROLE_BEGINS, "benchmark::State::end" },
	{ HARNESS_GOOGLE, ROLE_RESUMES, "benchmark::State::ResumeTiming" },
	{ HARNESS_GOOGLE, ROLE_STOPS, "benchmark::State::PauseTiming" },
	{ HARNESS_GOOGLE, ROLE_FINISHES, "benchmark::State::FinishKeepRunning" },
	{ HARNESS_GOOGLE, ROLE_LOOPS, "benchmark::State::KeepRunning*" },
	{ HARNESS_GOOGLE, ROLE_LOOPS, "benchmark::State::StateIterator::operator!=" },
	{ HARNESS_GOOGLE, ROLE_HARNESS, "benchmark::internal::BenchmarkInstance::Run" },
	{ HARNESS_GOOGLE, ROLE_HARNESS, "benchmark::RunSpecifiedBenchmarks" },
	{ HARNESS_GO, ROLE_RESUMES, "testing.(?B).StartTimer" },
	{ HARNESS_GO, ROLE_STOPS, "testing.(?B).StopTimer" },
	{ HARNESS_GO, ROLE_RESETS, "testing.(?B).ResetTimer" },
	{ HARNESS_GO, ROLE_LOOPS, "testing.(?B).loopSlowPath" },
	{ HARNESS_GO, ROLE_HARNESS, "testing.(?B).launch" },
	{ HARNESS_GO, ROLE_TIMED, "testing.(?B).RunParallel.func*" },
	{ HARNESS_CRITERION, ROLE_BEGINS, "<criterion::measurement::WallTime as *>::start" },
	{ HARNESS_CRITERION, ROLE_STOPS, "<criterion::measurement::WallTime as *>::end" },
	{ HARNESS_PYTEST, ROLE_TIMED, "*BenchmarkFixture._make_runner.<locals>.runner*" },
	{ HARNESS_PYTEST, ROLE_HARNESS, "*BenchmarkFixture._raw*" },
	{ HARNESS_JMH, ROLE_HARNESS, "*.jmh_generated.*" },
};

/* The states that the timer can be in when an instruction is reached. */
enum { AS_ON_ENTRY = 1, RUNNING = 2, STOPPED = 4 };
enum { REGISTERS = 16, LONGEST_BODY = 1 << 20 };

struct step {
	uint64_t offset;
	struct instruction instruction;
	uint8_t role, states;
	bool is_target;
	bool leads_on; /* it leads to a call that finishes, loops or resets */
};

typedef ARRAY(struct step) step_list;

struct called {
	uint64_t address, module;
	uint64_t role;
};

struct finder {
	struct recording *recording;
	unsigned harnesses; /* a bit for each */
	GHashTable *methods; /* that JMH has named as its benchmarks */
	TABLE(struct called) called; /* the labels that have a role */
	step_list *steps; /* for each body; empty unless it has such a call */
};

static enum role role_of(const struct finder *finder, uint32_t string)
{
	const char *whole = recording_text(finder->recording, string);
	g_autofree char *name = g_strndup(whole, strcspn(whole, "@"));
	g_autofree char *method = g_strndup(whole, strcspn(whole, "("));

	if (g_hash_table_contains(finder->methods, method))
		return ROLE_TIMED;
	for (size_t i = 0; i < G_N_ELEMENTS(roles); i++)
		if (finder->harnesses >> roles[i].harness & 1 &&
		    text_matches(roles[i].pattern, name))
			return roles[i].role;
	return ROLE_NONE;
}

static enum role role_at(struct finder *finder, uint32_t module, uint64_t address)
{
	struct called wanted = { address, module };
	uint32_t row = table_find_key(&finder->called, &wanted, offsetof(struct called, role));

	return row == TABLE_ABSENT ? ROLE_NONE : finder->called.items[row].role;
}

/* The register that `mov slot(%rip), %reg` loads, or -1. Rust calls through it in a loop. */
static int loaded_register(const uint8_t *bytes, const struct instruction *instruction)
{
	return instruction->length == 7 && (bytes[0] & 0xf8) == 0x48 && bytes[1] == 0x8b &&
			       instruction->traits & TRAIT_REFERS
		       ? (bytes[0] & 4) << 1 | (bytes[2] >> 3 & 7)
		       : -1;
}

/* Returns whether any call has a role. */
static bool decode(struct finder *finder, struct decoder *decoder, const struct body *body,
		   step_list *steps)
{
	const struct names *names = &finder->recording->names;
	uint32_t module = names->functions.items[body->function].module;
	const uint8_t *code = names->code.items + body->code;
	enum role held[REGISTERS] = { 0 };
	bool any = false;

	for (struct step step = { 0 }; step.offset < body->code_size;
	     step.offset += step.instruction.length) {
		const struct instruction *instruction = &step.instruction;

		decoder_read(decoder, code + step.offset, body->code_size - step.offset,
			     body->address + step.offset, &step.instruction);

		enum role role = instruction->target ? role_at(finder, module, instruction->target)
						     : ROLE_NONE;
		int loaded = loaded_register(code + step.offset, instruction);

		if (loaded >= 0)
			held[loaded] = role;
		if (!instruction->target && instruction->detail < REGISTERS)
			role = held[instruction->detail];
		step.role = instruction->flow == FLOW_CALL ? role : ROLE_NONE;
		any |= step.role;
		array_push(steps, step);
	}
	return any;
}

/* The instruction that covers an offset, or NULL. */
static struct step *step_at(const step_list *steps, uint64_t offset)
{
	uint32_t begun = array_count_up_to(steps, offset);
	struct step *step = begun ? &steps->items[begun - 1] : NULL;

	return step && offset - step->offset < step->instruction.length ? step : NULL;
}

static struct step *target_of(const step_list *steps, const struct step *step, uint64_t base)
{
	return step->instruction.traits & TRAIT_DIRECT && step->instruction.flow != FLOW_CALL
		       ? step_at(steps, step->instruction.target - base)
		       : NULL;
}

static struct step *next_of(const step_list *steps, struct step *step)
{
	return step != array_last(steps) && (instruction_falls_through(&step->instruction) ||
					     step->instruction.flow == FLOW_CALL)
		       ? step + 1
		       : NULL;
}

static unsigned states_after(const struct step *step)
{
	if (!step->states || !step->role || (step->role == ROLE_RESETS && step->states == STOPPED))
		return step->states;
	return step->role == ROLE_STOPS || step->role == ROLE_FINISHES ? STOPPED : RUNNING;
}

/* Returns whether that was news. */
static bool flow_to(struct step *from, struct step *to)
{
	if (!to)
		return false;

	unsigned states = states_after(from);
	bool changed = states & ~to->states || (to->leads_on && !from->leads_on);

	to->states |= states;
	from->leads_on |= to->leads_on;
	return changed;
}

/* A jump through a table may arrive wherever nothing else does. */
static bool flow_through_table(step_list *steps, struct step *jump)
{
	bool changed = false;

	for (struct step *step = steps->items; step < array_last(steps); step++)
		if (!next_of(steps, step) && !step[1].is_target)
			changed |= flow_to(jump, step + 1);
	return changed;
}

static void spread_states(step_list *steps, uint64_t base)
{
	bool has_end = false;

	steps->items[0].states = AS_ON_ENTRY;
	for_each(step, steps) {
		if (target_of(steps, step, base))
			target_of(steps, step, base)->is_target = true;
		if (step->role == ROLE_BEGINS || step->role == ROLE_LOOPS)
			steps->items[0].states = STOPPED;

		bool ends_timed_code = step->role == ROLE_LOOPS || step->role == ROLE_FINISHES;

		has_end |= ends_timed_code;
		step->leads_on = ends_timed_code || step->role == ROLE_RESETS;
	}
	for (bool changed = true; changed;) {
		changed = false;
		for_each(step, steps) {
			changed |= flow_to(step, next_of(steps, step));
			changed |= flow_to(step, target_of(steps, step, base));
			if (instruction_is_indirect(&step->instruction, FLOW_JUMP))
				changed |= flow_through_table(steps, step);
		}
	}
	for_each(step, steps)
		if (step->role || (step->leads_on ? step->states == AS_ON_ENTRY : has_end))
			step->states = STOPPED;
}

static void follow_calls(struct finder *finder)
{
	const struct names *names = &finder->recording->names;
	struct decoder *decoder = decoder_new(false);

	for_each(label, &names->labels) {
		enum role role = role_of(finder, label->name);

		if (role && role < ROLE_HARNESS)
			array_push(&finder->called,
				   (struct called){ label->address, label->module, role });
	}
	for (uint32_t row = 1; finder->called.count && row < names->bodies.count; row++) {
		const struct body *body = &names->bodies.items[row];
		step_list *steps = &finder->steps[row];

		/* The calls that the timer's own functions make of one another tell nothing. */
		if (!body->is_32_bit && body->code_size <= LONGEST_BODY &&
		    !role_of(finder, names->functions.items[body->function].name) &&
		    decode(finder, decoder, body, steps))
			spread_states(steps, body->address);
		else
			array_free(steps);
	}
	decoder_free(decoder);
}

/* RUNNING, STOPPED, or 0 if the location does not tell. `frames` has each function's role. */
static unsigned state_at(const struct finder *finder, uint32_t location, const uint8_t *frames)
{
	const struct names *names = &finder->recording->names;
	const struct place *place = &names->places.items[location];
	bool is_return = finder->recording->locations.items[location].flags & LOCATION_RETURN;
	const struct step *step =
		step_at(&finder->steps[place->body],
			place->address - is_return - names->bodies.items[place->body].address);

	/* What is reached both ways is a loop whose first turn starts the timer. */
	if (step && step->states & RUNNING)
		return RUNNING;
	if (step && step->states == STOPPED)
		return STOPPED;
	for (uint32_t row = place->scope; row; row = names->scopes.items[row].inlined_at) {
		enum role role = frames[names->scopes.items[row].function];

		if (role >= ROLE_HARNESS)
			return role == ROLE_TIMED ? RUNNING : STOPPED;
	}
	return 0;
}

void timer_states_find(struct recording *recording, bool can_decode)
{
	if (recording->measurements.count < 2)
		return;

	struct names *names = &recording->names;
	g_autoptr(GHashTable) methods =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autofree step_list *steps = g_new0(step_list, names->bodies.count);
	g_autofree uint8_t *frames = g_malloc0(names->functions.count);
	struct finder finder = { .recording = recording, .methods = methods, .steps = steps };

	for_each(measurement, &recording->measurements) {
		const char *name = recording_text(recording, measurement->benchmark);

		finder.harnesses |= 1 << measurement->harness;
		if (measurement->harness == HARNESS_JMH)
			g_hash_table_add(methods, g_strndup(name, strcspn(name, " ")));
	}
	if (can_decode)
		follow_calls(&finder);
	for (uint32_t row = 1; row < names->functions.count; row++)
		frames[row] = role_of(&finder, names->functions.items[row].name);
	for (uint32_t location = 1; location < recording->locations.count; location++) {
		unsigned state = state_at(&finder, location, frames);

		if (state)
			array_push(&names->timer_states,
				   (struct timer_state){ location, state == RUNNING });
	}
	for (uint32_t row = 0; row < names->bodies.count; row++)
		array_free(&steps[row]);
	table_free(&finder.called);
}
