/*
 * Fits the rates of a path model by expectation-maximisation (Dempster, Laird and Rubin, J. R.
 * Stat. Soc. B 39, 1977). With r[i] = rates[i] * factors[slowness], a path has
 *
 *	W = sum over its candidates of certain + possible * r[i]
 *	T = its certain events + sum over its spans, and their slots, of presence * r[i]
 *
 * A rate is events over runs. The paths show the runs, but a path is sampled in proportion to the
 * events in it, so each counts 1 / T. That is worked out once, with the usual rates: were it fitted
 * too, code at the end of a burst of events, which only its own samples show, could take any rate.
 * Each round sums over the paths, each as often as it stands for:
 *
 *	events[i] = sum of possible * r[i] / W
 *	exposure[i] = sum of presence * factors[slowness] / T
 *	rates[i] = (FIRMNESS + events[i]) / (FIRMNESS / usual[i] + exposure[i])
 *
 * which is the mean of a gamma posterior around the usual rate. The factors are events over
 * exposure too, and come first.
 */
#pragma once

#include "resolve/skid/candidates.h"

struct fitted_path {
	uint32_t end_candidate;
	float samples;
	float plain; /* the part of W that has no rate */
};

struct path_fit {
	struct path_model *model;
	ARRAY(struct fitted_path) paths;
	candidate_list candidates;
	span_list spans; /* their presence is over T, and times the samples */
	double *rates_before; /* by slot */
};

struct path_fit path_fit_begin(struct path_model *model);
void path_fit_add(struct path_fit *fit, const struct evidence *evidence, float samples);
/* Sets the model's rates and factors, and frees the rest. */
void path_fit_finish(struct path_fit *fit);
