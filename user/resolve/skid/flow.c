/*
 * The forward and the backward pass over a chain, as in Baum-Welch. Forward is in chain.h.
 * Backward, the ratio of observed to predicted samples is carried against the arcs:
 *
 *	worth[i][n] = the ratio at i's instruction n                                if n < length
 *		      sum over arcs a = i->j of odds[a] * worth[j][n - length]      otherwise
 *
 * Samples times their worth are those that they are expected to account for.
 *
 * A row depends on later places in its neighbours' rows, so going over the blocks again and again
 * ends. Each pass begins from the last one's rows, and repeats only where those changed.
 */
#include "resolve/skid/chain.h"

#define TOLERANCE 0.04F

typedef float lanes __attribute__((vector_size(16), aligned(4), may_alias));
enum { LANES = sizeof(lanes) / sizeof(float) };
#define AT(row, n) (*(lanes *)((row) + (n)))

/* A value for each instruction of a block, and for those within skid of its end. */
typedef float stretch[LONGEST_BLOCK + MOST_SKID + 2 * LANES];

static inline float sum_of(lanes four)
{
	return four[0] + four[1] + four[2] + four[3];
}

static inline float dot(const float *a, const float *b, unsigned width)
{
	lanes sum = { 0 };

	for (unsigned n = 0; n < width; n += LANES)
		sum += AT(a, n) * AT(b, n);
	return sum_of(sum);
}

static inline void add_scaled(float *to, float scale, const float *from, unsigned width)
{
	for (unsigned n = 0; n < width; n += LANES)
		AT(to, n) += scale * AT(from, n);
}

/* Returns whether that changed the row by more than the tolerance. */
static inline bool replace(float *row, const float *fresh, unsigned width)
{
	lanes change = { 0 }, size = { 0 };

	for (unsigned n = 0; n < width; n += LANES) {
		lanes now = AT(fresh, n), step = now - AT(row, n);

		change += step * step;
		size += now * now;
		AT(row, n) = now;
	}
	return sum_of(change) > TOLERANCE * TOLERANCE * sum_of(size) + 1e-8F;
}

/* Returns whether a block that this pass has been by is now stale. */
static bool predict_block(struct chain *chain, uint32_t number)
{
	const struct block *block = &chain->blocks.items[number];
	const unsigned width = chain->width;
	float plain = chain->counted == COUNTS_TIME ? block->runs.value : 0;
	const float *chances = chain->chances, *beyond = chain->beyond;
	float misses = 0, inflow = block->open ? block->inflow.value : 0;
	stretch landing;

	for_span(arc, &chain->arcs, block->arcs_in) misses += arc->misses.value;
	for (unsigned n = 0; n < width + block->length + LANES; n += LANES)
		AT(landing, n) = misses * AT(chances + 1, n) + inflow * AT(beyond, n);
	for_span(arc, &chain->arcs, block->arcs_in) add_scaled(
		landing, arc->odds.value, chain_row(chain, chain->leaving, arc->from), width);
	for_span(origin, &chain->origins, block->origins)
	{
		/* A load that straddles two recent stores would have to wait for them. */
		unsigned odd = origin->index % LANES;

		add_scaled(landing + origin->index - odd, origin->rate.value, chances - odd,
			   width + LANES);
	}
	for_span(sampled, &chain->sampled, block->sampled) sampled->ratio =
		sampled->samples / (landing[sampled->index] + plain + 1e-5F);
	if (!replace(chain_row(chain, chain->leaving, number), landing + block->length, width))
		return false;

	bool behind = false;

	for_span(out, &chain->arcs_out, block->arcs_out)
	{
		uint32_t to = chain->arcs.items[*out].to;

		behind |= !chain->stale[to];
		chain->stale[to] = true;
	}
	return behind;
}

/* The same for the backward pass. What is expected of the block is right after its last turn. */
static bool expect_block(struct chain *chain, uint32_t number)
{
	struct block *block = &chain->blocks.items[number];
	const unsigned width = chain->width;
	const float *leaving = chain_row(chain, chain->leaving, number);
	float ratios = 0, neutral = 0, all_leaving = dot(leaving, chain->worth, width);
	stretch worth;

	memset(worth, 0, (block->length + width + LANES) * sizeof(*worth));
	for_span(out, &chain->arcs_out, block->arcs_out)
	{
		struct arc *arc = &chain->arcs.items[*out];
		uint32_t row = chain->rows[arc->to];
		const float *next = chain_row(chain, chain->worth, row);

		if (!row) {
			neutral += arc->odds.value;
			arc->crossed = arc->odds.value * all_leaving;
			arc->started = arc->misses.value;
			continue;
		}
		add_scaled(worth + block->length, arc->odds.value, next, width);
		arc->crossed = arc->odds.value * dot(leaving, next, width);
		if (arc->misses.value)
			arc->started = arc->misses.value * dot(chain->chances + 1, next, width);
	}
	if (neutral)
		add_scaled(worth + block->length, neutral, chain->worth, width);
	for_span(sampled, &chain->sampled, block->sampled) ratios += worth[sampled->index] =
		sampled->ratio;
	block->plain = chain->counted == COUNTS_TIME ? block->runs.value * ratios : 0;
	for_span(origin, &chain->origins, block->origins) origin->events =
		origin->rate.value * dot(chain->chances + 1, worth + origin->index + 1, width);
	if (block->open)
		block->entered = block->inflow.value * dot(chain->beyond, worth, width);
	if (!replace(chain_row(chain, chain->worth, chain->rows[number]), worth, width))
		return false;

	bool behind = false;

	for_span(arc, &chain->arcs, block->arcs_in)
	{
		behind |= !chain->stale[arc->from];
		chain->stale[arc->from] = true;
	}
	return behind;
}

static inline void pass(struct chain *chain, bool forward)
{
	const uint32_t *active = chain->active.items, count = chain->active.count;
	bool again = true;

	for (uint32_t i = 0; i < count; i++)
		chain->stale[active[i]] = true;
	while (again) {
		again = false;
		for (uint32_t i = 0; i < count; i++) {
			uint32_t number = active[forward ? i : count - 1 - i];

			if (!chain->stale[number])
				continue;
			chain->stale[number] = false;
			again |= (forward ? predict_block : expect_block)(chain, number);
		}
	}
}

void chain_predict(struct chain *chain)
{
	pass(chain, true);
}

void chain_expect(struct chain *chain)
{
	if (!chain->worth) {
		uint32_t rows = 1;

		for_each(number, &chain->active)
			chain->rows[*number] = rows++;
		chain->worth = g_new0(float, (size_t)rows * chain->width);
		for (unsigned n = 0; n < chain->width; n++)
			chain->worth[n] = 1;
	}
	pass(chain, false);
}

/* With a worth of 1, what goes into such a block is neither too much nor too little. */
void chain_retire(struct chain *chain, float least_traffic)
{
	uint32_t kept = 0;

	for_each(number, &chain->active) {
		if (chain->blocks.items[*number].traffic >= least_traffic) {
			chain->active.items[kept++] = *number;
		} else {
			chain->rows[*number] = 0;
			chain->stale[*number] = true; /* for good, so that it starts no pass */
		}
	}
	chain->active.count = kept;
}
