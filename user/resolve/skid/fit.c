/*
 * Fits the model of chain.h by expectation-maximisation (Dempster, Laird and Rubin, J. R. Stat.
 * Soc. B 39, 1977), which for Poisson counts is Richardson-Lucy deconvolution. flow.c shares the
 * samples out; this turns those shares into new estimates.
 *
 * Many sets of rates explain the same samples, and the likeliest is mostly noise. So rates are not
 * free. Each is drawn towards how often its block runs, times what such an instruction usually
 * causes, as the mean of a gamma posterior:
 *
 *	rate = trust * usual + (1 - trust) * events,    trust = firmness / (firmness + usual)
 *
 * How often a block runs is in turn drawn towards what flows into it. A branch is expected to be
 * mispredicted only as far as it goes both ways.
 */
#include "resolve/skid/chain.h"

#define TINY 1e-6F
#define MOMENTUM 0.5F
/* A branch has even odds until more samples than this have passed it. */
#define DOUBT 0.6F
/* A block is left as it is after as many rounds as its traffic has of these. */
#define TRAFFIC_A_ROUND 0.1F
/* How far a block's runs follow what flows into it, and not its own samples. */
#define CONSERVATION 0.7F
/* What its traffic says of them, and they say of the odds, is worth so many plain instructions. */
enum { TRAFFIC_WEIGHT = 2, PLAIN_VOTES = 5 };
enum { ROUNDS = 30 };

/* The events of one run, and how firmly an instruction keeps to that. */
struct prior {
	float usual, firmness;
	float least_trust; /* however many samples there are, since the chain is only a model */
};

struct fit {
	struct chain *chain;
	float mean_skid;
	float density; /* the events that an instruction usually causes */
	struct prior miss;
	bool has_expected;
};

/* A cache miss can take any time, so memory is judged by the samples; arithmetic cannot. */
static inline struct prior prior_of(const struct chain *chain, const struct origin *origin)
{
	float share = origin->effort == EFFORT_STORE ? 0.5F : 1;
	float wait = chain->skid->waits[origin->effort];

	switch (chain->counted) {
	case COUNTS_BRANCHES:
		return (struct prior){ .usual = 1, .firmness = 1, .least_trust = 1 };
	case COUNTS_SOME_BRANCHES:
		return (struct prior){ .usual = 1, .firmness = 1, .least_trust = 0.05F };
	case COUNTS_ACCESSES:
		return (struct prior){ .usual = origin->stall_factor *
						(origin->effort < EFFORT_STORE ? 0.03F : 3 * share),
				       .firmness = 0.15F,
				       .least_trust = 0.005F };
	default:
		if (origin->uses_memory || origin->effort == EFFORT_SERIAL)
			return (struct prior){ .usual = wait + 0.5F * share,
					       .firmness = wait ? 1 : 0.15F,
					       .least_trust = 0.005F };
		return (struct prior){ .usual = wait + 0.1F, .firmness = 20, .least_trust = 0.05F };
	}
}

/* For each time that a block goes a way that has these odds. */
static inline float misses_on(const struct fit *fit, const struct block *block, float odds)
{
	return block->is_guessed ? fit->miss.usual * ((1 - odds) * (1 - odds) + 0.01F) : 0;
}

static inline void revise(const struct fit *fit, struct estimate *estimate, float now)
{
	float moved = fit->has_expected ? now + MOMENTUM * (now - estimate->last) : now;

	*estimate = (struct estimate){ .value = MAX(moved, now / 2) + TINY, .last = now };
}

static inline float trust_in(struct prior prior, float usual)
{
	return (prior.firmness + prior.least_trust * usual) / (prior.firmness + usual);
}

static inline float shrink(const struct fit *fit, struct prior prior, float usual, float events)
{
	float trust = trust_in(prior, usual);

	return fit->has_expected ? trust * usual + (1 - trust) * events : usual;
}

/* What comes into a block. */
struct arrivals {
	float samples, runs;
	float density; /* the usual events of an instruction, over those just before */
};

static struct arrivals arrivals_at(const struct fit *fit, const struct block *block, float decay)
{
	const struct chain *chain = fit->chain;
	struct arrivals sum = { .samples = block->entered + TINY, .runs = TINY };

	for_span(arc, &chain->arcs, block->arcs_in)
	{
		const struct block *from = &chain->blocks.items[arc->from];
		float runs = from->runs.last * arc->odds.last;

		sum.samples += arc->crossed + arc->started;
		sum.runs += runs;
		sum.density +=
			runs * (from->density + decay * misses_on(fit, from, arc->odds.last));
	}
	sum.density /= sum.runs;
	if (block->open || span_is_empty(block->arcs_in)) {
		float unknown = (block->entered + TINY) / sum.samples;

		sum.density += unknown * (fit->density - sum.density);
		sum.runs =
			MAX(sum.runs, MIN(sum.runs + unknown * block->runs.last, block->runs.last));
	}
	return sum;
}

/*
 * The samples that arrive are the block's runs times the events of the code before it. Cache misses
 * are too uneven for that to hold, and there the traffic itself has to do.
 */
static float runs_of(const struct fit *fit, const struct block *block, struct arrivals arrivals,
		     float leaving)
{
	const struct chain *chain = fit->chain;
	float samples = TRAFFIC_WEIGHT * arrivals.samples / fit->mean_skid + 0.01F;
	float exposure = TRAFFIC_WEIGHT * (arrivals.density + fit->density / 10);

	if (chain->counted == COUNTS_ACCESSES)
		return (arrivals.samples + 0.6F * (leaving - arrivals.samples)) / fit->mean_skid +
		       0.01F;
	if (chain->counted == COUNTS_TIME) {
		samples += block->plain;
		exposure += block->length;
	}
	/* Its own events tell too, as far as they keep to what is usual. */
	for_span(origin, &chain->origins, block->origins)
	{
		struct prior prior = prior_of(chain, origin);
		float trust = trust_in(prior, block->runs.last * prior.usual);

		samples += trust * origin->events;
		exposure += trust * prior.usual;
	}
	for_span(out, &chain->arcs_out, block->arcs_out)
	{
		const struct arc *arc = &chain->arcs.items[*out];
		float usual = arc->odds.last * misses_on(fit, block, arc->odds.last);
		float trust = trust_in(fit->miss, block->runs.last * usual);

		samples += trust * arc->started;
		exposure += trust * usual;
	}
	return samples / exposure;
}

/*
 * A misprediction favours the rarer way, and so says less of the odds than a sample that passes.
 * Plain cycles pass along no arc, so it gets its part of those that it leads to.
 */
static inline float votes_for(const struct chain *chain, const struct arc *arc)
{
	const struct block *from = &chain->blocks.items[arc->from],
			   *to = &chain->blocks.items[arc->to];

	if (chain->counted != COUNTS_TIME)
		return arc->crossed + arc->started / 5;
	return arc->crossed + PLAIN_VOTES * from->runs.last * arc->odds.last * to->growth;
}

static void revise_arcs(const struct fit *fit, const struct block *block)
{
	struct chain *chain = fit->chain;
	/* A way that is not in the chain has its odds too. */
	unsigned ways = MAX(block->arcs_out.end - block->arcs_out.first,
			    block->flow == FLOW_CONDITIONAL ? 2 : 1);
	float doubt = 2 * DOUBT / ways, votes = 0, sum = 0;

	for_span(out, &chain->arcs_out, block->arcs_out) votes +=
		votes_for(chain, &chain->arcs.items[*out]);
	for_span(out, &chain->arcs_out, block->arcs_out)
	{
		struct arc *arc = &chain->arcs.items[*out];
		float odds = (votes_for(chain, arc) + doubt) / (votes + 2 * DOUBT);
		float usual = block->runs.last * odds * misses_on(fit, block, odds);

		revise(fit, &arc->odds, odds);
		sum += arc->odds.value;
		if (usual)
			revise(fit, &arc->misses, shrink(fit, fit->miss, usual, arc->started));
	}
	if (sum > 1)
		for_span(out, &chain->arcs_out, block->arcs_out) chain->arcs.items[*out]
			.odds.value /= sum;
}

static void revise_block(const struct fit *fit, struct block *block)
{
	struct chain *chain = fit->chain;
	float decay = 1 / (fit->mean_skid + 1), leaving = 0, usual = 0;
	struct arrivals arrivals = arrivals_at(fit, block, decay);

	for_span(out, &chain->arcs_out, block->arcs_out)
	{
		const struct arc *arc = &chain->arcs.items[*out];

		leaving += arc->crossed + arc->started;
	}
	if (fit->has_expected) {
		float runs = runs_of(fit, block, arrivals, leaving);

		block->growth = runs / arrivals.runs;
		if (chain->counted != COUNTS_ACCESSES)
			runs += CONSERVATION * (arrivals.runs - runs);
		revise(fit, &block->runs, runs);
		block->traffic = MAX(arrivals.samples + block->plain, leaving);
		/* Unknown code could explain anything, so known ways are preferred. */
		revise(fit, &block->inflow,
		       block->entered / fit->mean_skid *
			       (span_is_empty(block->arcs_in) ? 1 : 0.5F));
	}
	for_span(origin, &chain->origins, block->origins)
	{
		struct prior prior = prior_of(chain, origin);

		usual += prior.usual;
		revise(fit, &origin->rate,
		       shrink(fit, prior, block->runs.last * prior.usual, origin->events));
	}
	block->density = (arrivals.density + decay * usual) / (1 + decay * block->length);
	revise_arcs(fit, block);
}

static void maximise(const struct fit *fit)
{
	for_each(number, &fit->chain->active)
		revise_block(fit, &fit->chain->blocks.items[*number]);
}

/* Code in which samples land is code that runs, wherever they began. */
static void guess(struct fit *fit)
{
	struct chain *chain = fit->chain;

	for_each(block, &chain->blocks) {
		float landing = (block->samples + block->traffic / 5 + 0.3F) / (block->length + 2);
		float runs = landing / (fit->density + (chain->counted == COUNTS_TIME));
		float inflow = !block->open		       ? 0
			       : span_is_empty(block->arcs_in) ? landing
							       : landing / 10;

		block->runs = (struct estimate){ .value = runs, .last = runs };
		block->inflow = (struct estimate){ .value = inflow, .last = inflow };
		block->density = fit->density;
		block->growth = 1;
		for_span(arc, &chain->arcs, block->arcs_in) arc->crossed = 2 * runs;
		array_push(&chain->active, block - chain->blocks.items);
	}
	maximise(fit);
}

static uint32_t work_of(const struct block *block)
{
	return 1 + (block->arcs_in.end - block->arcs_in.first + block->arcs_out.end -
		    block->arcs_out.first) /
			   4;
}

/* The least traffic of the busiest active blocks that take no more than this work. */
static float traffic_of_busiest(const struct chain *chain, double most)
{
	/* The top bits of a positive float rise with it, in steps of up to a quarter. */
	enum { SHIFT = 21, STEPS = 1 << (31 - SHIFT) };
	uint32_t counts[STEPS] = { 0 }, step = STEPS - 1;
	union {
		float traffic;
		uint32_t bits;
	} level;

	for_each(number, &chain->active) {
		const struct block *block = &chain->blocks.items[*number];

		level.traffic = block->traffic;
		counts[(level.bits >> SHIFT) % STEPS] += work_of(block);
	}
	for (uint32_t busier = 0; step && (busier += counts[step - 1]) <= most;)
		step--;
	level.bits = step << SHIFT;
	return level.traffic;
}

void chain_fit(struct chain *chain, double work)
{
	static const float densities[] = { [COUNTS_TIME] = 0.6F,
					   [COUNTS_ACCESSES] = 0.4F,
					   [COUNTS_BRANCHES] = 0.2F,
					   [COUNTS_SOME_BRANCHES] = 0.2F,
					   [COUNTS_MISSES] = 0.4F };
	struct fit fit = { .chain = chain,
			   .density = densities[chain->counted],
			   .miss = { .usual = chain->counted == COUNTS_TIME ? 10 : 20,
				     .firmness = 0.4F,
				     .least_trust =
					     chain->counted == COUNTS_TIME ? 0.05F : 0.1F } };

	for (unsigned n = 0; n < chain->width; n++)
		fit.mean_skid += chain->beyond[n];
	guess(&fit);
	chain_predict(chain);
	fit.has_expected = true;
	for (unsigned round = 0; round < ROUNDS && chain->active.count; round++) {
		/* Only a round over all blocks shows which of those with no samples are busy. */
		if (round)
			chain_retire(chain, MAX(traffic_of_busiest(chain, work / 8),
						round * TRAFFIC_A_ROUND));
		for_each(number, &chain->active)
			work -= work_of(&chain->blocks.items[*number]);
		chain_expect(chain);
		maximise(&fit);
		chain_predict(chain);
	}
}
