/* Samples one of the known loops on this thread, through a real sampler, with no file. */
#pragma once

#include "collect/source.h"
#include "selftest/loops.h"

/* The samples that fell at one address of the loop. */
struct loop_hit {
	uint32_t event; /* its position in the list */
	uint32_t instruction; /* counted from the loop's first; NO_INSTRUCTION within one */
	uint64_t address;
	uint64_t data_address;
	bool exact;
	uint64_t count, weight;
};

#define NO_INSTRUCTION UINT32_MAX

struct trial {
	/* Fill these in. */
	enum source_choice source; /* SOURCE_AUTO is the driver, where it would be chosen unasked */
	const char *events;
	struct plan plan; /* only `branches` and `data_addresses` */
	const struct loop *loop;
	void *state;
	uint64_t iterations; /* in each burst */
	uint64_t least_time; /* of this thread's CPU time, for which bursts go on in any case */
	int cpu; /* negative for the one that this thread is on */

	struct collection collection;
	struct source *sampler;
	void *old_affinity;

	uint64_t iterations_run;
	ARRAY(struct loop_hit) hits;
};

/* Opens the sampler, and fails as that would. Call trial_end in either case. */
bool trial_begin(struct trial *trial, GError **error);
void trial_end(struct trial *trial);
typedef struct trial trial_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(trial_t, trial_end)

/*
 * Begins, runs bursts until there are `samples` or `most_iterations` have run, hands the PMU back
 * and fills `hits`. The limit is of work and not of time, so that a busy machine gives the same
 * result.
 */
bool trial_run(struct trial *trial, uint64_t samples, uint64_t most_iterations, GError **error);

/* The samples of one event in the loop; *weight, if given, is the events that they stand for. */
uint64_t trial_samples(const struct trial *trial, uint32_t event, uint64_t *weight);
/* Whether samples were lost or throttled, so that their weight is short through no fault. */
bool trial_fell_short(const struct trial *trial);
