#include "resolve/skid/path_model.h"

#include <math.h>

#include "machine/freeze.h"
#include "x86/registers.h"

enum { TIMING_ROUNDS = 4, SPARE_REACH = 8, MOST_LOOKED_AT = 100000 };

struct slot_tally {
	float passes, taken, mispredicted;
	float misses; /* beside those of the usual load */
};

/* What the instructions above have done with each register, since they last wrote it. */
struct pointers {
	uint16_t followed; /* memory was accessed through it */
	uint16_t loaded; /* its value comes from memory, other than the stack */
};

/*
 * Only taken branches say whether they were mispredicted, but a branch is mispredicted about as
 * many times one way as the other.
 */
static float usual_mispredicts(const struct slot *slot, struct slot_tally tally)
{
	return slot->flow == FLOW_CONDITIONAL
		       ? MIN((tally.mispredicted + 0.2F) / (tally.passes - tally.taken + 3), 1)
		       : 0;
}

/* A pointer that was just loaded is likely to miss, and one that was just followed is not. */
static float novelty(const struct graph *graph, const struct slot *slot, struct pointers *pointers)
{
	const struct graph_body *body = graph_body_of(graph, slot->node);
	uint32_t at = slot->node - body->first_node;
	struct register_use use = instruction_registers(body->bytes + at, body->size - at,
							graph->images[body->module]->is_32_bit);
	bool is_far = slot->uses_memory && slot->effort >= EFFORT_STORE;
	unsigned fresh = use.addresses & ~pointers->followed;
	float factor = !is_far || !use.addresses  ? 1
		       : !fresh			  ? 0.12F
		       : fresh & pointers->loaded ? 3
						  : 0.6F;
	bool loads = is_far || use.reads & pointers->loaded;

	pointers->followed = (pointers->followed | (is_far ? use.addresses : 0)) & ~use.writes;
	pointers->loaded = (pointers->loaded & ~use.writes) | (loads ? use.writes : 0);
	return factor;
}

/* In a large program, only the code that runs often is looked at closely. */
static void guess_misses(const struct path_model *model, const skidded_list *skidded_points,
			 struct slot_tally *tallies)
{
	const struct track *track = &model->track;
	struct pointers pointers = { 0 };
	double passes = 0;

	for (uint32_t i = 1; i < track->slots.count; i++)
		passes += tallies[i].passes;

	bool matter = model->trigger == TRIGGER_MEMORY ||
		      (model->trigger == TRIGGER_CYCLE && model->mean_delay >= 1);
	float least = !matter				    ? INFINITY
		      : track->slots.count > MOST_LOOKED_AT ? passes / MOST_LOOKED_AT / 2
							    : 0;
	struct heat heat = matter && model->in_time ? heat_of(track->graph, skidded_points)
						    : (struct heat){ 0 };

	for (uint32_t i = 1; i < track->slots.count; i++) {
		const struct slot *slot = &track->slots.items[i];

		tallies[i].misses = slot->uses_memory ? usual_misses(slot->effort) : 0;
		if (tallies[i].passes >= least)
			tallies[i].misses *= novelty(track->graph, slot, &pointers);
		if (tallies[i].passes >= least && slot->uses_memory && heat.graph)
			tallies[i].misses *= heat_stall_factor(&heat, model->lag, slot->node,
							       STALL_OF_LOAD * tallies[i].misses);
		if (tallies[i].passes < least || slot->flow > FLOW_CONDITIONAL)
			pointers = (struct pointers){ 0 };
	}
	heat_free(&heat);
}

static float usual_stall(const struct slot *slot, struct slot_tally tally)
{
	float own = slot->effort >= EFFORT_DIVIDE	? 2
		    : slot->effort == EFFORT_ARITHMETIC ? 0.1F
							: 0;

	return own + STALL_OF_LOAD * tally.misses +
	       MISPREDICT_CYCLES * usual_mispredicts(slot, tally);
}

static float usual_rate(const struct path_model *model, uint32_t number, struct slot_tally tally)
{
	const struct slot *slot = &model->track.slots.items[number];

	switch (model->trigger) {
	case TRIGGER_CYCLE:
		return model->stalls[number];
	case TRIGGER_MISPREDICT:
		return usual_mispredicts(slot, tally);
	case TRIGGER_SOME_BRANCHES:
		return slot_branches(slot);
	case TRIGGER_MEMORY:
		return tally.misses;
	default:
		return 0;
	}
}

/* Its last slot if the range is of the track's event type and the code bears it out, or 0. */
static uint32_t last_of_range(const struct track *track, const struct range_count *range)
{
	uint32_t last = track->branches[range->exit].from;

	return range->event_type == track->event_type &&
			       track_runs_to(track->branches[range->entry], last)
		       ? last
		       : 0;
}

static struct slot_tally *tally_slots(const struct track *track)
{
	const struct names *names = &track->graph->recording->names;
	struct slot_tally *tallies = g_new0(struct slot_tally, track->slots.count + 1);
	double passes = 0;

	for_each(range, &names->range_counts) {
		uint32_t last = last_of_range(track, range);

		if (!last)
			continue;
		tallies[track->branches[range->entry].to].passes += range->count;
		tallies[last + 1].passes -= range->count;
		tallies[last].taken += range->count;
	}
	for (uint32_t i = 1; i < track->slots.count; i++) {
		passes += tallies[i].passes;
		tallies[i].passes = MAX(passes, tallies[i].taken);
	}
	for_each(branch, &names->branch_counts)
		if (branch->event_type == track->event_type)
			tallies[track->branches[branch->branch].from].mispredicted +=
				branch->mispredicts;
	return tallies;
}

static void sum_stalls(struct path_model *model)
{
	for (uint32_t i = 1; i < model->track.slots.count; i++)
		model->stalls_before[i + 1] = model->stalls_before[i] + model->stalls[i];
}

/* Sums over the timed ranges that hold a slot, as the step from the slot before. */
struct timing {
	float runs, lost; /* the latter in times the range's stalls */
};

/* `mispredicted` is each branch's share, whose cost is in the range after it. False if none is
 * timed. */
static bool time_ranges(const struct path_model *model, const float *mispredicted,
			struct timing *timings)
{
	const struct track *track = &model->track;
	bool timed = false;

	for_each(range, &track->graph->recording->names.range_counts) {
		uint32_t last = range->cycles ? last_of_range(track, range) : 0;

		if (!last)
			continue;

		uint32_t first = track->branches[range->entry].to, end = end_of_stalls(model, last);
		float plain = cycles_between(model, first, last + 1) +
			      MISPREDICT_CYCLES * mispredicted[range->entry];
		float stalls = stalls_between(model, first, end);
		float lost =
			stalls > 0.01F ? MAX(range->cycles - plain * range->count, 0) / stalls : 0;

		timings[first].runs += range->count;
		timings[first].lost += lost;
		timings[end].runs -= range->count;
		timings[end].lost -= lost;
		timed = true;
	}
	return timed;
}

/*
 * Timed ranges overlap, and so tell roughly where in them the time goes. Each round shares out the
 * cycles that a range lost by its slots' stalls, and the usual stall counts as one more run.
 */
static void measure_stalls(struct path_model *model)
{
	const struct recording *recording = model->track.graph->recording;
	uint32_t count = model->track.slots.count;
	g_autofree float *mispredicted = g_new0(float, recording->branches.count);
	g_autofree float *usual = g_memdup2(model->stalls, count * sizeof(float));
	g_autofree struct timing *timings = g_new0(struct timing, count + 1);

	for_each(branch, &recording->names.branch_counts)
		if (branch->event_type == model->track.event_type)
			mispredicted[branch->branch] = (float)branch->mispredicts / branch->count;
	for (unsigned round = 0; round < TIMING_ROUNDS && time_ranges(model, mispredicted, timings);
	     round++) {
		double runs = 0, lost = 0;

		for (uint32_t i = 1; i < count; i++) {
			runs += timings[i].runs;
			lost += timings[i].lost;
			timings[i] = (struct timing){ 0 };
			model->stalls[i] =
				runs < 0.5
					? usual[i]
					: (usual[i] + model->stalls[i] * MAX(lost, 0)) / (1 + runs);
		}
		sum_stalls(model);
	}
}

static void describe_slots(struct path_model *model, const skidded_list *skidded_points)
{
	g_autofree struct slot_tally *tallies = tally_slots(&model->track);
	uint32_t count = model->track.slots.count;

	guess_misses(model, skidded_points, tallies);
	model->odds = g_new0(float, count);
	model->stalls = g_new0(float, count);
	model->rates = g_new0(float, count);
	model->cycles_before = g_new0(uint32_t, count + 1);
	model->stalls_before = g_new0(double, count + 1);
	for (uint32_t i = 1; i < count; i++) {
		const struct slot *slot = &model->track.slots.items[i];

		model->odds[i] = slot->flow == FLOW_CONDITIONAL
					 ? (tallies[i].taken + 0.3F) / (tallies[i].passes + 1)
					 : slot->flow != FLOW_NEXT;
		model->stalls[i] = usual_stall(slot, tallies[i]);
		model->cycles_before[i + 1] = model->cycles_before[i] + plain_cycles(slot);
	}
	sum_stalls(model);
	if (model->in_time || (model->trigger == TRIGGER_CYCLE && model->skid->longest > 1))
		measure_stalls(model);
	for (uint32_t i = 1; i < count; i++)
		model->rates[i] = usual_rate(model, i, tallies[i]);
}

/* Adds to a cumulative distribution, between the two nearest whole distances. */
static void add_chance(float *up_to, float distance, float chance)
{
	for (unsigned i = 0; i <= MOST_SKID; i++)
		up_to[i] += chance * CLAMP(i + 1 - distance, 0, 1);
}

void path_model_init(struct path_model *model, enum trigger trigger, const struct skid *skid,
		     float share, const skidded_list *skidded_points)
{
	share = MAX(share, 0);
	model->trigger = trigger;
	model->skid = skid;
	model->in_time = skid_is_in_time(skid);
	model->freezes = share < 1;
	model->mean_delay = skid_mean_delay(skid);
	model->lag = skid_lag(skid);
	model->reach = MIN(skid->longest * share + SPARE_REACH, MOST_SKID);
	for (unsigned delay = 0; delay < skid->longest; delay++) {
		add_chance(model->taken, delay - MIN(delay, model->lag), skid->chances[delay + 1]);
		add_chance(model->stopped, delay * share, skid->chances[delay + 1]);
	}
	for (unsigned i = 0; i < SLOWNESSES; i++)
		model->factors[i] = 1;
	describe_slots(model, skidded_points);
}

void path_model_free(struct path_model *model)
{
	track_free(&model->track);
	g_free(model->odds);
	g_free(model->stalls);
	g_free(model->rates);
	g_free(model->cycles_before);
	g_free(model->stalls_before);
}
