/*
 * Fits the model of chain.h by expectation-maximisation (Dempster, Laird and Rubin, J. R. Stat.
 * Soc. B 39, 1977). For Poisson counts that is Richardson-Lucy deconvolution (Richardson, J. Opt.
 * Soc. Am. 62, 1972; Lucy, Astron. J. 79, 1974). Here the blur is a walk along the chain, whose
 * odds are fitted too, by a forward and a backward pass as in Baum-Welch.
 *
 * Forward (`predict`): P[n][j] as in chain.h.
 * Backward (`expect`): the ratio of observed to predicted samples is carried against the arcs,
 *
 *	R[0][j] = samples[j] / P[0][j]
 *	R[n+1][i] = sum over arcs a = i->j of odds[a] * R[n][j]
 *
 * and each parameter is multiplied by the log-likelihood's slope in it, which gives the number of
 * samples that it is expected to account for. With a = i->j, and sums over n:
 *
 *	bases[i]   *= R[1][i]
 *	inflows[j] *= sum of beyond[n] * R[n][j]                               (`entries`)
 *	odds[a]    *= bases[i] * R[0][j] + sum of P[n+1][i] * R[n][j]          (`crossings`)
 *	sources[a] *= sum of chances[n+1] * R[n][j]                            (`starts`)
 *
 * `maximise` turns those numbers into rates and odds. Left free, they would follow the noise, so
 * the instructions of a block share one rate of running, and each one's events are the mean of a
 * gamma posterior around what its kind usually causes:
 *
 *	usual = runs * prior.usual
 *	events = usual * (prior.firmness + expected events) / (prior.firmness + usual)
 *
 * `step` then adds Nesterov's momentum, (round - 1) / (round + 2) of the last change.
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
struct jump {
	uint32_t from, to, arc;
	float odds, source;
	float crossings, starts;
};

struct fit {
	struct chain *chain;
	uint32_t size, arc_count, parameter_count; /* `size` counts the states */
	/* Each is laid out as chain->bases is: this round's estimate, and the last round's. */
	float *estimate, *last_estimate;
	struct prior *priors;
	/* For each state. `runs` is how often it runs, in samples that a plain cycle would get. */
	float *ratios, *earlier_ratios, *sums, *events, *runs;
	/* Most arcs fall from the state before, and are worked on as rows, by where they lead. */
	uint32_t *falls;
	float *fall_odds, *fall_sources, *fall_crossings, *fall_starts, *inflows, *entries;
	ARRAY(struct jump) jumps;
};

/* A cache miss can take any time, so memory is judged by the samples; arithmetic cannot. */
static struct prior prior_of_waits(const struct instruction *instruction, const struct skid *skid)
{
	float measured = skid->waits[instruction->effort];

	switch (instruction->effort) {
	case EFFORT_LOAD:
		return (struct prior){ .usual = 20, .firmness = 0.15F };
	case EFFORT_STORE:
		return (struct prior){ .usual = 6, .firmness = 0.15F };
	case EFFORT_NEAR_MEMORY:
		return (struct prior){ .usual = 0.1F, .firmness = 0.3F };
	case EFFORT_BRANCH:
		if (instruction->flow == FLOW_RETURN)
			return (struct prior){ .usual = 0.1F, .firmness = 0.5F };
		return (struct prior){ .usual = instruction->flow == FLOW_CONDITIONAL ||
						!(instruction->traits & TRAIT_DIRECT),
				       .firmness = 0.5F };
	case EFFORT_SERIAL:
		return (struct prior){ .usual = measured + 0.1F, .firmness = 0.5F };
	default:
		return instruction->traits & TRAIT_MEMORY
			       ? (struct prior){ .usual = measured + 10, .firmness = 0.3F }
			       : (struct prior){ .usual = measured, .firmness = 20 };
	}
}

static struct prior prior_of(const struct instruction *instruction, const struct chain *chain)
{
	bool branches = instruction->flow != FLOW_NEXT && instruction->flow != FLOW_STOP;

	if (chain->cause == CAUSE_TIME)
		return prior_of_waits(instruction, chain->skid);
	if (chain->cause == CAUSE_BRANCH)
		return (struct prior){ .usual = branches, .firmness = 1 };
	if (!(instruction->traits & TRAIT_MEMORY))
		return (struct prior){ .firmness = 1 };
	return (struct prior){ .usual = instruction->effort >= EFFORT_STORE ? 1 : 0.02F,
			       .firmness = 1 };
}

static void list_falls(struct fit *fit)
{
	memset(fit->falls, 0xff, fit->size * sizeof(*fit->falls));
	for (uint32_t i = 0; i < fit->arc_count; i++) {
		const struct arc *arc = &fit->chain->arcs.items[i];

		if (arc->from + 1 == arc->to && fit->falls[arc->to] == NO_ARC)
			fit->falls[arc->to] = i;
		else
			array_push(&fit->jumps,
				   (struct jump){ .from = arc->from, .to = arc->to, .arc = i });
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
	for_each(jump, &fit->jumps)
		*jump = (struct jump){ .from = jump->from,
				       .to = jump->to,
				       .arc = jump->arc,
				       .odds = chain->odds[jump->arc],
				       .source = chain->sources[jump->arc] };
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
		for_each(jump, &fit->jumps)
			row[jump->to] += chance * jump->source + jump->odds * earlier[jump->from];
	}
	for (uint32_t i = 0; i < fit->arc_count; i++)
		chain->passing[chain->arcs.items[i].to] +=
			chain->odds[i] * chain->bases[chain->arcs.items[i].from];
}

/* Adds the terms of R[left] to the sums, and turns it into R[left + 1]. */
static void pass_back(struct fit *fit, unsigned left)
{
	const struct chain *chain = fit->chain;
	const float *earlier = chain_passing(chain, left + 1), *odds = fit->fall_odds;
	float chance = chain->skid->chances[left + 1], beyond = chain->beyond[left];
	float *ratios = fit->ratios, *next = fit->earlier_ratios;
	float *entries = fit->entries, *starts = fit->fall_starts, *crossings = fit->fall_crossings;

	for (uint32_t state = 0, size = fit->size; state < size; state += LANES) {
		lanes ratio = AT(ratios, state);

		AT(entries, state) += beyond * ratio;
		AT(starts, state) += chance * ratio;
		AT(crossings, state) += ratio * AT(earlier - 1, state);
		AT(next, state) = AT(ratios + 1, state) * AT(odds + 1, state);
	}
	for_each(jump, &fit->jumps) {
		float ratio = ratios[jump->to];

		jump->starts += ratio * chance;
		jump->crossings += ratio * earlier[jump->from];
		next[jump->from] += ratio * jump->odds;
	}
	fit->ratios = next;
	fit->earlier_ratios = ratios;
}

static void collect_arcs(struct fit *fit, float *entries, float *crossings, float *starts)
{
	for (uint32_t state = 0; state < fit->size; state++) {
		entries[state] = fit->entries[state];
		if (fit->falls[state] != NO_ARC) {
			crossings[fit->falls[state]] += fit->fall_crossings[state];
			starts[fit->falls[state]] = fit->fall_starts[state];
		}
		fit->entries[state] = fit->fall_crossings[state] = fit->fall_starts[state] = 0;
	}
	for_each(jump, &fit->jumps) {
		crossings[jump->arc] += jump->crossings;
		starts[jump->arc] = jump->starts;
	}
}

/* Shares the samples out among the bases, inflows, arcs and sources, as the chain now has it. */
static void expect(struct fit *fit)
{
	const struct chain *chain = fit->chain;
	const struct arc *arcs = chain->arcs.items;
	float *entries = fit->estimate + fit->size, *crossings = entries + fit->size,
	      *ratios = fit->ratios;

	memset(fit->estimate, 0, fit->size * sizeof(float));
	for (uint32_t state = 0; state < fit->size; state++)
		ratios[state] = chain->passing[state] > TINY
					? chain->states.items[state].samples / chain->passing[state]
					: 0;
	for (uint32_t i = 0; i < fit->arc_count; i++) {
		fit->estimate[arcs[i].from] += ratios[arcs[i].to] * chain->odds[i];
		crossings[i] = ratios[arcs[i].to] * chain->bases[arcs[i].from];
	}
	for (unsigned left = 0; left < chain->skid->longest; left++)
		pass_back(fit, left);
	collect_arcs(fit, entries, crossings, crossings + fit->arc_count);
	for (uint32_t i = 0; i < fit->parameter_count; i++)
		fit->estimate[i] *= chain->bases[i];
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
	float *bases = fit->estimate, runs = fit->runs[first];
	float samples = 0, cost = TINY;
	bool timed = fit->chain->cause == CAUSE_TIME;

	/* What varies much from one instruction to another says little of how often it runs. */
	for (uint32_t state = first; state < end; state++) {
		const struct prior *prior = &fit->priors[state];
		float trust = prior->firmness / (prior->firmness + runs * prior->usual);

		samples += bases[state] + trust * fit->events[state];
		cost += timed + trust * prior->usual;
	}
	if (timed)
		fit->runs[first] = runs = MIN(samples / cost, most_runs(fit->chain, first));
	for (uint32_t state = first; state < end; state++) {
		const struct prior *prior = &fit->priors[state];
		float usual = runs * prior->usual;

		bases[state] = timed ? runs : 0;
		fit->events[state] =
			usual * (prior->firmness + fit->events[state]) / (prior->firmness + usual);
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
	float *inflows = fit->estimate + fit->size, *odds = inflows + fit->size;
	float *sources = odds + fit->arc_count, mean_skid = TINY;

	for (unsigned left = 0; left < chain->skid->longest; left++)
		mean_skid += chain->beyond[left];
	for (uint32_t state = 0; state < fit->size; state++) {
		inflows[state] /= mean_skid;
		fit->events[state] = 0;
	}
	normalise(fit, odds, NULL);
	for (uint32_t i = 0; i < fit->arc_count; i++) {
		fit->events[chain->arcs.items[i].from] += sources[i];
		sources[i] += ODDS_AS_SAMPLES * odds[i];
	}
	for_each_block(fit, tie_block);
	normalise(fit, sources, fit->events);
}

/* Plain steps would take thousands of rounds to undo a wide blur, so each carries on the last. */
static void step(struct fit *fit, float momentum)
{
	struct chain *chain = fit->chain;

	for (uint32_t i = 0; i < fit->parameter_count; i++) {
		float now = fit->estimate[i],
		      moved = now + momentum * (now - fit->last_estimate[i]);

		fit->last_estimate[i] = now;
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
		fit->events[state] = fit->runs[first] * fit->priors[state].usual;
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
	normalise(fit, chain->sources, fit->events);
	predict(fit);
}

void chain_fit(struct chain *chain, unsigned rounds)
{
	size_t size = chain_size(chain), parameter_count = 2 * (size + chain->arcs.count);
	size_t stride = chain_stride(chain);
	g_autofree float *estimates = g_new0(float, 2 * parameter_count);
	g_autofree struct prior *priors = g_new(struct prior, size);
	g_autofree uint32_t *falls = g_new(uint32_t, size);
	struct fit fit = { .chain = chain,
			   .size = size,
			   .arc_count = chain->arcs.count,
			   .parameter_count = parameter_count,
			   .estimate = estimates,
			   .last_estimate = estimates + parameter_count,
			   .priors = priors,
			   .falls = falls };
	float **row_names[] = { &fit.ratios,	   &fit.earlier_ratios, &fit.sums,
				&fit.events,	   &fit.runs,		&fit.fall_odds,
				&fit.fall_sources, &fit.fall_crossings, &fit.fall_starts,
				&fit.inflows,	   &fit.entries };
	g_autofree float *rows = g_new0(float, G_N_ELEMENTS(row_names) * stride);

	for (size_t i = 0; i < G_N_ELEMENTS(row_names); i++)
		*row_names[i] = rows + i * stride;
	chain->bases = g_new0(float, parameter_count);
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
	array_free(&fit.jumps);
}

void chain_free(struct chain *chain)
{
	array_free(&chain->states);
	array_free(&chain->arcs);
	g_free(chain->bases);
	g_free(chain->passing);
}
