#include "resolve/skid/path_fit.h"

#define FIRMNESS 0.5F
/* Candidates and unknowns, in all rounds: about 30 ms of work. */
#define BUDGET 12e6
enum { FEWEST_ROUNDS = 4, MOST_ROUNDS = 30, ROUNDS_OF_FACTORS = 3 };

/* A slot that has a rate and lies in some span. Spans and candidates are renumbered to these. */
struct unknown {
	float rate, events, exposure, usual;
	uint32_t slot;
};

typedef ARRAY(struct unknown) unknown_list;

struct sums {
	double events, exposure;
};

struct path_fit path_fit_begin(struct path_model *model)
{
	double *before = g_new0(double, model->track.slots.count + 1);

	for (uint32_t i = 0; i < model->track.slots.count; i++)
		before[i + 1] = before[i] + model->rates[i];
	return (struct path_fit){ .model = model, .rates_before = before };
}

void path_fit_add(struct path_fit *fit, const struct evidence *evidence, float samples)
{
	uint32_t first = fit->candidates.count, kept = first, first_span = fit->spans.count;
	float plain = 0;

	candidates_list(fit->model, evidence, &fit->candidates);
	if (first == fit->candidates.count)
		return;
	for (uint32_t i = first; i < fit->candidates.count; i++) {
		plain += fit->candidates.items[i].certain;
		if (fit->candidates.items[i].possible)
			fit->candidates.items[kept++] = fit->candidates.items[i];
	}
	fit->candidates.count = kept;
	array_push(
		&fit->paths,
		(struct fitted_path){ .end_candidate = kept, .samples = samples, .plain = plain });

	double total = spans_list(fit->model, evidence, &fit->spans) + 1e-6;
	struct span *spans = fit->spans.items;

	for (uint32_t i = first_span; i < fit->spans.count; i++)
		total += spans[i].presence *
			 (fit->rates_before[spans[i].end] - fit->rates_before[spans[i].first]);
	for (uint32_t i = first_span; i < fit->spans.count; i++)
		spans[i].presence *= samples / total;
}

/* The list ends with one that is no slot. */
static void list_unknowns(struct path_fit *fit, unknown_list *unknowns)
{
	const struct path_model *model = fit->model;
	g_autofree uint32_t *numbers = g_new0(uint32_t, model->track.slots.count + 1);
	uint32_t spans_here = 0;

	for_each(span, &fit->spans) {
		numbers[span->first]++;
		numbers[span->end]--;
	}
	for (uint32_t slot = 0; slot <= model->track.slots.count; slot++) {
		spans_here += numbers[slot];
		numbers[slot] = unknowns->count;
		if (spans_here && model->rates[slot])
			array_push(unknowns, (struct unknown){ .slot = slot,
							       .usual = model->rates[slot],
							       .rate = model->rates[slot] });
	}
	array_push(unknowns, (struct unknown){ .usual = 1 });
	for_each(span, &fit->spans) {
		span->first = numbers[span->first];
		span->end = numbers[span->end];
	}
	for_each(candidate, &fit->candidates)
		candidate->slot = numbers[candidate->slot];
}

static void expect(const struct path_fit *fit, unknown_list *list, struct sums *by_slowness)
{
	const float *factors = fit->model->factors;
	struct unknown *unknowns = list->items;
	uint32_t next = 0;

	for_each(one, list)
		one->events = 0;
	for_each(path, &fit->paths) {
		float weight = path->plain + 1e-20F;

		for (uint32_t i = next; i < path->end_candidate; i++) {
			const struct candidate *one = &fit->candidates.items[i];

			weight += one->possible * unknowns[one->slot].rate * factors[one->slowness];
		}
		for (weight = path->samples / weight; next < path->end_candidate; next++) {
			const struct candidate *one = &fit->candidates.items[next];
			float events = weight * one->possible * unknowns[one->slot].rate *
				       factors[one->slowness];

			unknowns[one->slot].events += events;
			if (by_slowness)
				by_slowness[one->slowness].events += events;
		}
	}
}

static void expose(struct path_fit *fit, unknown_list *unknowns)
{
	double *steps = memset(fit->rates_before, 0, unknowns->count * sizeof(double)),
	       exposure = 0;

	for_each(span, &fit->spans) {
		steps[span->first] += span->presence * fit->model->factors[span->slowness];
		steps[span->end] -= span->presence * fit->model->factors[span->slowness];
	}
	for (uint32_t i = 0; i < unknowns->count; i++) {
		exposure += steps[i];
		unknowns->items[i].exposure = MAX(exposure, 0);
	}
}

static void fit_factors(struct path_fit *fit, unknown_list *unknowns)
{
	struct sums by_slowness[SLOWNESSES] = { 0 };
	double *before = fit->rates_before;

	expect(fit, unknowns, by_slowness);
	before[0] = 0;
	for (uint32_t i = 1; i < unknowns->count; i++)
		before[i] = before[i - 1] + unknowns->items[i - 1].rate;
	for_each(span, &fit->spans)
		by_slowness[span->slowness].exposure +=
			span->presence * (before[span->end] - before[span->first]);
	for (unsigned i = 0; i < SLOWNESSES; i++)
		fit->model->factors[i] =
			(by_slowness[i].events + 1) / (by_slowness[i].exposure + 1);
	expose(fit, unknowns);
}

void path_fit_finish(struct path_fit *fit)
{
	struct path_model *model = fit->model;
	unknown_list unknowns = { 0 };

	list_unknowns(fit, &unknowns);

	double rounds = BUDGET / (fit->candidates.count + unknowns.count) - ROUNDS_OF_FACTORS;
	/* Where the distance to the cause is only roughly known, more rounds would fit its errors.
	 */
	double most = model->freezes || model->in_time ? FEWEST_ROUNDS : MOST_ROUNDS;

	for (unsigned round = 0; round < ROUNDS_OF_FACTORS; round++)
		fit_factors(fit, &unknowns);
	for (unsigned round = 0; round < CLAMP(rounds, FEWEST_ROUNDS, most); round++) {
		expect(fit, &unknowns, NULL);
		for_each(one, &unknowns)
			one->rate =
				(FIRMNESS + one->events) / (FIRMNESS / one->usual + one->exposure);
	}
	for (uint32_t i = 0; i + 1 < unknowns.count; i++)
		model->rates[unknowns.items[i].slot] = unknowns.items[i].rate;
	array_free(&unknowns);
	array_free(&fit->paths);
	array_free(&fit->candidates);
	array_free(&fit->spans);
	g_free(fit->rates_before);
}
