/*
 * Deconvolution by expectation and maximisation. Left free, the rates would follow the noise, so
 * they are tied to what is known: the instructions of a block run equally often, quick ones cost
 * alike, and only those that can stall may depart far from what their kind usually costs.
 */
#include <math.h>

#include "resolve/skid/chain.h"

#define TINY 1e-9F
#define LEAST_ODDS 1e-5F
/* Samples that begin at a branch go its usual ways, until more than this many say otherwise. */
#define ODDS_AS_SAMPLES 2

/* An instruction's usual part in the event, and how many samples it takes to say otherwise. */
struct prior {
	float usual, firmness;
};

/* Four states at a time, for which chain_stride leaves room. */
typedef float lanes __attribute__((vector_size(16), aligned(4), may_alias));
enum { LANES = sizeof(lanes) / sizeof(float) };
#define AT(row, state) (*(lanes *)((row) + (state)))
#define NO_ARC UINT32_MAX

/* An arc other than from a state to the next, with what the inner loops need of it. */
struct leap {
	uint32_t from, to, arc;
	float odds, source;
	float went, began;
};

struct fit {
	struct chain *chain;
	uint32_t size, arc_count, all;
	/* Each is laid out as chain->bases is: this round's findings, and the last round's. */
	float *found, *settled;
	struct prior *priors;
	/* For each state. `runs` is how often it runs, in samples that a plain cycle would get. */
	float *owed, *owed_next, *sums, *caused, *runs;
	/* Most arcs fall from the state before, and are worked on as rows, by where they lead. */
	uint32_t *falls;
	float *fall_odds, *fall_sources, *fall_went, *fall_began, *inflows, *entered;
	ARRAY(struct leap) leaps;
};

/* A cache miss can take any time, so memory is judged by the samples; arithmetic cannot. */
static struct prior prior_of_waits(const struct instruction *instruction, const struct skid *skid)
{
	float measured = skid->waits[instruction->effort];

	switch (instruction->effort) {
	case EFFORT_LOAD:
		return (struct prior){ 20, 0.15F };
	case EFFORT_STORE:
		return (struct prior){ 6, 0.15F };
	case EFFORT_NEAR_MEMORY:
		return (struct prior){ 0.1F, 0.3F };
	case EFFORT_BRANCH:
		if (instruction->flow == FLOW_RETURN)
			return (struct prior){ 0.1F, 0.5F };
		return (struct prior){ instruction->flow == FLOW_CONDITIONAL ||
					       !(instruction->traits & TRAIT_DIRECT),
				       0.5F };
	case EFFORT_SERIAL:
		return (struct prior){ measured + 0.1F, 0.5F };
	default:
		return instruction->traits & TRAIT_MEMORY ? (struct prior){ measured + 10, 0.3F }
							  : (struct prior){ measured, 20 };
	}
}

static struct prior prior_of(const struct instruction *instruction, const struct chain *chain)
{
	bool branches = instruction->flow != FLOW_NEXT && instruction->flow != FLOW_STOP;

	if (chain->cause == CAUSE_TIME)
		return prior_of_waits(instruction, chain->skid);
	if (chain->cause == CAUSE_BRANCH)
		return (struct prior){ branches, 1 };
	if (!(instruction->traits & TRAIT_MEMORY))
		return (struct prior){ 0, 1 };
	return (struct prior){ instruction->effort >= EFFORT_STORE ? 1 : 0.02F, 1 };
}

static void list_falls(struct fit *fit)
{
	memset(fit->falls, 0xff, fit->size * sizeof(*fit->falls));
	for (uint32_t i = 0; i < fit->arc_count; i++) {
		const struct arc *arc = &fit->chain->arcs.items[i];

		if (arc->from + 1 == arc->to && fit->falls[arc->to] == NO_ARC)
			fit->falls[arc->to] = i;
		else
			array_push(&fit->leaps, (struct leap){ arc->from, arc->to, i });
	}
}

static void lay_out_arcs(struct fit *fit)
{
	const struct chain *chain = fit->chain;

	memcpy(fit->inflows, chain->inflows, fit->size * sizeof(float));
	for (uint32_t state = 0; state < fit->size; state++) {
		if (fit->falls[state] != NO_ARC) {
			fit->fall_odds[state] = chain->odds[fit->falls[state]];
			fit->fall_sources[state] = chain->sources[fit->falls[state]];
		}
	}
	for_each(leap, &fit->leaps)
		*leap = (struct leap){ leap->from, leap->to, leap->arc, chain->odds[leap->arc],
				       chain->sources[leap->arc] };
}

static void predict(struct fit *fit)
{
	struct chain *chain = fit->chain;
	const float *inflows = fit->inflows, *sources = fit->fall_sources, *odds = fit->fall_odds;
	const uint32_t size = fit->size;

	lay_out_arcs(fit);
	for (int left = chain->skid->longest - 1; left >= 0; left--) {
		float *row = chain_passing(chain, left), *earlier = chain_passing(chain, left + 1);
		float chance = chain->skid->chances[left + 1], beyond = chain->beyond[left];

		for (uint32_t state = 0; state < size; state += LANES)
			AT(row, state) = beyond * AT(inflows, state) + chance * AT(sources, state) +
					 AT(odds, state) * AT(earlier - 1, state);
		for_each(leap, &fit->leaps)
			row[leap->to] += chance * leap->source + leap->odds * earlier[leap->from];
	}
	for (uint32_t i = 0; i < fit->arc_count; i++)
		chain->passing[chain->arcs.items[i].to] +=
			chain->odds[i] * chain->bases[chain->arcs.items[i].from];
}

/* Takes what is owed to each state with `left` instructions to go one step further back. */
static void pass_back(struct fit *fit, unsigned left)
{
	const struct chain *chain = fit->chain;
	const float *earlier = chain_passing(chain, left + 1), *odds = fit->fall_odds;
	float chance = chain->skid->chances[left + 1], beyond = chain->beyond[left];
	float *owed = fit->owed, *next = fit->owed_next;
	float *entered = fit->entered, *began = fit->fall_began, *went = fit->fall_went;

	for (uint32_t state = 0, size = fit->size; state < size; state += LANES) {
		lanes due = AT(owed, state);

		AT(entered, state) += beyond * due;
		AT(began, state) += chance * due;
		AT(went, state) += due * AT(earlier - 1, state);
		AT(next, state) = AT(owed + 1, state) * AT(odds + 1, state);
	}
	for_each(leap, &fit->leaps) {
		float due = owed[leap->to];

		leap->began += due * chance;
		leap->went += due * earlier[leap->from];
		next[leap->from] += due * leap->odds;
	}
	fit->owed = next;
	fit->owed_next = owed;
}

static void collect_arcs(struct fit *fit, float *entered, float *went, float *began)
{
	for (uint32_t state = 0; state < fit->size; state++) {
		entered[state] = fit->entered[state];
		if (fit->falls[state] != NO_ARC) {
			went[fit->falls[state]] += fit->fall_went[state];
			began[fit->falls[state]] = fit->fall_began[state];
		}
		fit->entered[state] = fit->fall_went[state] = fit->fall_began[state] = 0;
	}
	for_each(leap, &fit->leaps) {
		went[leap->arc] += leap->went;
		began[leap->arc] = leap->began;
	}
}

/* Shares the samples out among the bases, inflows, arcs and sources, as the chain now has it. */
static void expect(struct fit *fit)
{
	const struct chain *chain = fit->chain;
	const struct arc *arcs = chain->arcs.items;
	float *entered = fit->found + fit->size, *went = entered + fit->size, *owed = fit->owed;

	memset(fit->found, 0, fit->size * sizeof(float));
	for (uint32_t state = 0; state < fit->size; state++)
		owed[state] = chain->passing[state] > TINY
				      ? chain->states.items[state].samples / chain->passing[state]
				      : 0;
	for (uint32_t i = 0; i < fit->arc_count; i++) {
		fit->found[arcs[i].from] += owed[arcs[i].to] * chain->odds[i];
		went[i] = owed[arcs[i].to] * chain->bases[arcs[i].from];
	}
	for (unsigned left = 0; left < chain->skid->longest; left++)
		pass_back(fit, left);
	collect_arcs(fit, entered, went, went + fit->arc_count);
	for (uint32_t i = 0; i < fit->all; i++)
		fit->found[i] *= chain->bases[i];
}

static void for_each_block(struct fit *fit, void (*work)(struct fit *, uint32_t, uint32_t))
{
	for (uint32_t first = 0, end = 1; first < fit->size; end++) {
		if (end == fit->size || fit->chain->states.items[end].begins_block) {
			work(fit, first, end);
			first = end;
		}
	}
}

/*
 * A block runs no more often than those that lead to it. Without this, samples that skid on to a
 * short block would pass for its own. The slack allows for noise, and for code that runs faster.
 */
static float most_runs(const struct chain *chain, uint32_t first)
{
	const struct state *state = &chain->states.items[first];
	float arriving = 0;

	if (state->open || graph_flags(chain->graph, state->node) & NODE_ENTRY)
		return INFINITY;
	for (uint32_t arc = state->first_arc; arc < state[1].first_arc; arc++)
		arriving += chain->bases[chain->arcs.items[arc].from];
	return 2 * arriving + 1;
}

static void tie_block(struct fit *fit, uint32_t first, uint32_t end)
{
	float *bases = fit->found, runs = fit->runs[first];
	float samples = 0, cost = TINY;
	bool timed = fit->chain->cause == CAUSE_TIME;

	/* What varies much from one instruction to another says little of how often it runs. */
	for (uint32_t state = first; state < end; state++) {
		const struct prior *prior = &fit->priors[state];
		float trust = prior->firmness / (prior->firmness + runs * prior->usual);

		samples += bases[state] + trust * fit->caused[state];
		cost += timed + trust * prior->usual;
	}
	if (timed)
		fit->runs[first] = runs = MIN(samples / cost, most_runs(fit->chain, first));
	for (uint32_t state = first; state < end; state++) {
		const struct prior *prior = &fit->priors[state];
		float usual = runs * prior->usual;

		bases[state] = timed ? runs : 0;
		fit->caused[state] =
			usual * (prior->firmness + fit->caused[state]) / (prior->firmness + usual);
	}
}

/* Scales the arcs out of each state so that they add up to its item in `totals`, or to 1. */
static void normalise(struct fit *fit, float *values, const float *totals)
{
	const struct arc *arcs = fit->chain->arcs.items;

	memset(fit->sums, 0, fit->size * sizeof(float));
	for (uint32_t i = 0; i < fit->arc_count; i++)
		fit->sums[arcs[i].from] += values[i] += TINY;
	for (uint32_t i = 0; i < fit->arc_count; i++)
		values[i] = MAX(values[i] / fit->sums[arcs[i].from], LEAST_ODDS) *
			    (totals ? totals[arcs[i].from] : 1);
}

static void maximise(struct fit *fit)
{
	const struct chain *chain = fit->chain;
	float *inflows = fit->found + fit->size, *odds = inflows + fit->size;
	float *sources = odds + fit->arc_count, mean_skid = TINY;

	for (unsigned left = 0; left < chain->skid->longest; left++)
		mean_skid += chain->beyond[left];
	for (uint32_t state = 0; state < fit->size; state++) {
		inflows[state] /= mean_skid;
		fit->caused[state] = 0;
	}
	normalise(fit, odds, NULL);
	for (uint32_t i = 0; i < fit->arc_count; i++) {
		fit->caused[chain->arcs.items[i].from] += sources[i];
		sources[i] += ODDS_AS_SAMPLES * odds[i];
	}
	for_each_block(fit, tie_block);
	normalise(fit, sources, fit->caused);
}

/* Plain steps would take thousands of rounds to undo a wide blur, so each carries on the last. */
static void step(struct fit *fit, float momentum)
{
	struct chain *chain = fit->chain;

	for (uint32_t i = 0; i < fit->all; i++) {
		float now = fit->found[i], moved = now + momentum * (now - fit->settled[i]);

		fit->settled[i] = now;
		chain->bases[i] = now < TINY ? 0 : MAX(moved, now / 2);
	}
	normalise(fit, chain->odds, NULL);
}

/* Code in which samples land is code that runs, wherever they began. */
static void guess_block(struct fit *fit, uint32_t first, uint32_t end)
{
	float samples = 0;

	for (uint32_t state = first; state < end; state++)
		samples += fit->chain->states.items[state].samples;
	fit->runs[first] = samples / (end - first) + 1;
	for (uint32_t state = first; state < end; state++) {
		fit->chain->bases[state] = fit->chain->cause == CAUSE_TIME ? fit->runs[first] : 0;
		fit->caused[state] = fit->runs[first] * fit->priors[state].usual;
	}
}

static void begin(struct fit *fit)
{
	struct chain *chain = fit->chain;

	for (unsigned left = chain->skid->longest; left-- > 0;)
		chain->beyond[left] = chain->beyond[left + 1] + chain->skid->chances[left + 1];
	for (uint32_t state = 0; state < fit->size; state++) {
		struct instruction instruction =
			graph_instruction(chain->graph, chain->states.items[state].node);

		fit->priors[state] = prior_of(&instruction, chain);
		chain->inflows[state] = chain->states.items[state].open;
	}
	list_falls(fit);
	for_each_block(fit, guess_block);
	normalise(fit, chain->odds, NULL);
	normalise(fit, chain->sources, fit->caused);
	predict(fit);
}

void chain_fit(struct chain *chain, unsigned rounds)
{
	size_t size = chain_size(chain), all = 2 * (size + chain->arcs.count);
	size_t stride = chain_stride(chain);
	g_autofree float *findings = g_new0(float, 2 * all);
	g_autofree struct prior *priors = g_new(struct prior, size);
	g_autofree uint32_t *falls = g_new(uint32_t, size);
	struct fit fit = { chain,	   size,   chain->arcs.count, all, findings,
			   findings + all, priors, .falls = falls };
	float **row_names[] = { &fit.owed,	 &fit.owed_next, &fit.sums,	    &fit.caused,
				&fit.runs,	 &fit.fall_odds, &fit.fall_sources, &fit.fall_went,
				&fit.fall_began, &fit.inflows,	 &fit.entered };
	g_autofree float *rows = g_new0(float, G_N_ELEMENTS(row_names) * stride);

	for (size_t i = 0; i < G_N_ELEMENTS(row_names); i++)
		*row_names[i] = rows + i * stride;
	chain->bases = g_new0(float, all);
	chain->inflows = chain->bases + size;
	chain->odds = chain->inflows + size;
	chain->sources = chain->odds + chain->arcs.count;
	chain->passing = g_new0(float, (chain->skid->longest + 1) * stride);
	begin(&fit);
	for (unsigned round = 0; round < rounds; round++) {
		expect(&fit);
		maximise(&fit);
		step(&fit, round < 2 || round + 2 >= rounds ? 0 : (round - 1.0F) / (round + 2));
		predict(&fit);
	}
	array_free(&fit.leaps);
}

void chain_free(struct chain *chain)
{
	array_free(&chain->states);
	array_free(&chain->arcs);
	g_free(chain->bases);
	g_free(chain->passing);
}
