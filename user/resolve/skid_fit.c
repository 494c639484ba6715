/*
 * Deconvolution by expectation and maximisation. Left free, the rates would follow the noise, so
 * they are tied to what is known: the instructions of a block run equally often, quick ones cost
 * alike, and only those that can stall may depart far from what their kind usually costs.
 */
#include "resolve/skid_chain.h"

#define TINY 1e-9F

struct fit {
	struct chain *chain;
	uint32_t size, arc_count;
	/* Each holds rates, inflows and odds in a row, as the chain does. */
	float *expected, *settled;
	float *owed, *owed_next, *sums; /* for each state */
	float *usual, *firmness, *factors;
};

/* An instruction's usual part in the event, and how many samples it takes to say otherwise. */
static void prior_of(const struct instruction *instruction, enum event_cause cause, float *usual,
		     float *firmness)
{
	bool varies = instruction->effort >= EFFORT_STORE;

	if (cause == CAUSE_TIME) {
		static const float cycles[EFFORT_COUNT] = { 1, 1, 2, 1.5F, 1.5F, 3, 25, 25 };

		*usual = cycles[instruction->effort];
	} else if (cause == CAUSE_BRANCH) {
		*usual = instruction->flow != FLOW_NEXT && instruction->flow != FLOW_STOP;
		varies = true;
	} else if (cause == CAUSE_MEMORY) {
		*usual = instruction->traits & TRAIT_MEMORY ? (varies ? 1 : 0.05F) : 0;
		varies = true;
	} else {
		*usual = 1;
		varies = instruction->traits & TRAIT_REPEATS;
	}
	*firmness = varies ? 1 : instruction->effort > EFFORT_BRANCH && cause == CAUSE_TIME ? 4 : 0;
}

static void predict(struct chain *chain)
{
	const uint32_t size = chain_size(chain);

	for (int left = chain->skid->longest; left >= 0; left--) {
		float *row = chain->passing + (size_t)left * size;
		const float *earlier = row + size;
		float here = chain->skid->chances[left], beyond = chain->beyond[left];

		for (uint32_t state = 0; state < size; state++)
			row[state] = here * chain->rates[state] + beyond * chain->inflows[state];
		for (uint32_t i = 0; left < (int)chain->skid->longest && i < chain->arcs.count; i++)
			row[chain->arcs.items[i].to] += chain->odds[i] * earlier[chain->arcs.items[i].from];
	}
}

/* How many of the samples began at each state, came from outside, and went along each arc. */
static void expect(struct fit *fit)
{
	const struct chain *chain = fit->chain;
	const uint32_t size = fit->size, all = 2 * size + fit->arc_count;
	float *began = fit->expected, *entered = began + size, *went = entered + size;
	float *owed = fit->owed, *next = fit->owed_next, *spare;

	memset(fit->expected, 0, all * sizeof(float));
	for (uint32_t state = 0; state < size; state++)
		owed[state] = chain->passing[state] > TINY
				      ? chain->states.items[state].samples / chain->passing[state]
				      : 0;
	for (unsigned left = 0; left <= chain->skid->longest; left++) {
		const float *earlier = chain->passing + (size_t)(left + 1) * size;
		float here = chain->skid->chances[left], beyond = chain->beyond[left];

		for (uint32_t state = 0; state < size; state++) {
			began[state] += here * owed[state];
			entered[state] += beyond * owed[state];
			next[state] = 0;
		}
		for (uint32_t i = 0; left < chain->skid->longest && i < fit->arc_count; i++) {
			const struct arc *arc = &chain->arcs.items[i];

			went[i] += owed[arc->to] * earlier[arc->from];
			next[arc->from] += owed[arc->to] * chain->odds[i];
		}
		spare = owed, owed = next, next = spare;
	}
	for (uint32_t i = 0; i < all; i++)
		fit->expected[i] *= chain->rates[i];
}

static void tie_block(struct fit *fit, uint32_t first, uint32_t end)
{
	float *rates = fit->expected, samples = 0, cost = TINY;

	for (uint32_t state = first; state < end; state++) {
		samples += rates[state];
		cost += fit->usual[state] * fit->factors[state];
	}

	float runs = samples / cost, steady_samples = 0, steady_cost = 0;

	/* Steady instructions say how often the block runs; the others count for little in that. */
	for (uint32_t state = first; state < end; state++) {
		float firmness = fit->firmness[state];
		float trust = firmness ? firmness / (firmness + runs * fit->usual[state]) : 1;

		steady_samples += trust * rates[state];
		steady_cost += trust * fit->usual[state];
	}
	runs = steady_samples / (steady_cost + TINY);
	for (uint32_t state = first; state < end; state++) {
		float firmness = fit->firmness[state], usual = runs * fit->usual[state];

		if (firmness)
			fit->factors[state] = (firmness + rates[state]) / (firmness + usual);
		rates[state] = usual * fit->factors[state];
	}
}

static void normalise_odds(struct fit *fit, float *odds)
{
	const struct arc *arcs = fit->chain->arcs.items;

	memset(fit->sums, 0, fit->size * sizeof(float));
	for (uint32_t i = 0; i < fit->arc_count; i++)
		fit->sums[arcs[i].from] += odds[i] += TINY;
	for (uint32_t i = 0; i < fit->arc_count; i++)
		odds[i] = MAX(odds[i] / fit->sums[arcs[i].from], 1e-5F);
}

static void maximise(struct fit *fit)
{
	const struct chain *chain = fit->chain;
	float mean_skid = TINY;

	for (uint32_t first = 0, end = 1; first < fit->size; end++) {
		if (end == fit->size || chain->states.items[end].begins_block) {
			tie_block(fit, first, end);
			first = end;
		}
	}
	for (unsigned left = 0; left <= chain->skid->longest; left++)
		mean_skid += chain->beyond[left];
	for (uint32_t state = 0; state < fit->size; state++)
		fit->expected[fit->size + state] /= mean_skid;
	normalise_odds(fit, fit->expected + 2 * fit->size);
}

/* Plain steps would take thousands of rounds to undo a wide blur, so each carries on the last. */
static void step(struct fit *fit, float momentum)
{
	struct chain *chain = fit->chain;

	for (uint32_t i = 0; i < 2 * fit->size + fit->arc_count; i++) {
		float now = fit->expected[i], moved = now + momentum * (now - fit->settled[i]);

		fit->settled[i] = now;
		chain->rates[i] = now < TINY ? 0 : MAX(moved, now / 2);
	}
	normalise_odds(fit, chain->odds);
}

static void begin(struct fit *fit)
{
	struct chain *chain = fit->chain;

	for (unsigned left = chain->skid->longest; left-- > 0;)
		chain->beyond[left] = chain->beyond[left + 1] + chain->skid->chances[left + 1];
	for (uint32_t state = 0; state < fit->size; state++) {
		prior_of(graph_instruction(chain->graph, chain->states.items[state].node),
			 chain->cause, &fit->usual[state], &fit->firmness[state]);
		fit->factors[state] = 1;
		chain->rates[state] = fit->usual[state];
		chain->inflows[state] = chain->states.items[state].open;
	}
	normalise_odds(fit, chain->odds);
	predict(chain);
}

void chain_fit(struct chain *chain, unsigned rounds)
{
	size_t size = chain_size(chain), all = 2 * size + chain->arcs.count;
	g_autofree float *work = g_new0(float, 2 * all + 6 * size);
	struct fit fit = { chain, size, chain->arcs.count, work, work + all };
	float **rows[] = { &fit.owed, &fit.owed_next, &fit.sums, &fit.usual, &fit.firmness, &fit.factors };

	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
		*rows[i] = work + 2 * all + i * size;
	chain->rates = g_new0(float, all);
	chain->inflows = chain->rates + size;
	chain->odds = chain->inflows + size;
	chain->passing = g_new(float, (chain->skid->longest + 1) * size);
	begin(&fit);
	for (unsigned round = 0; round < rounds; round++) {
		expect(&fit);
		maximise(&fit);
		step(&fit, round < 2 || round + 2 >= rounds ? 0 : (round - 1.0F) / (round + 2));
		predict(chain);
	}
}

void chain_free(struct chain *chain)
{
	array_free(&chain->states);
	array_free(&chain->arcs);
	g_free(chain->rates);
	g_free(chain->passing);
}
