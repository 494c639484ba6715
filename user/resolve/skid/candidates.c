#include "resolve/skid/candidates.h"

enum { LONGEST_TAIL = 128, MOST_EXITS = 12, USUAL_STALL = 15 };
#define LEAST_PRESENCE 0.003F
/* The share of skids that are cut short: if they are of instructions, and if of time. */
#define CUT_SHORT 0.01F
#define CUT_SHORT_IN_TIME 0.1F
/* The same where the records stop, for each run of code. Their freeze may also come late. */
#define STOPPED_SHORT 0.01F
#define STOPPED_SHORT_IN_TIME 0.03F
#define STOPPED_LATE 0.1F

static inline float up_to(const float *distribution, float distance)
{
	return distance < 0 ? 0 : distribution[(unsigned)MIN(distance, MOST_SKID)];
}

static float penalty_of(unsigned flags)
{
	return flags & STEP_MISPREDICTED ? MISPREDICT_CYCLES : 0;
}

/* A mispredict's cost is in the next record, and is here taken out of that. 0 if it is not timed.
 */
static float cycles_of(const struct route *route, unsigned age)
{
	const struct run_of_code *run = &route->runs[age];

	return run->cycles
		       ? MAX(run->cycles - (age + 1 < route->count ? penalty_of(run[1].flags) : 0),
			     1)
		       : 0;
}

/* How one run differed from the usual, as factors on what its slots have. */
struct pace {
	float cycles, stalls;
	float rates; /* where cycles are counted, the record has measured them */
	unsigned slowness;
};

static const struct pace untimed = { .cycles = 1, .rates = 1 };

static struct pace pace_of(const struct path_model *model, const struct route *route, unsigned age)
{
	const struct run_of_code *run = &route->runs[age];

	if (!run->cycles)
		return untimed;

	float cycles = cycles_of(route, age),
	      plain = cycles_between(model, run->first, run->last + 1);
	unsigned lost = MAX(cycles - plain, 0);
	float stalls =
		lost /
		MAX(stalls_between(model, run->first, end_of_stalls(model, run->last)), 1e-3F);
	bool measured = model->trigger == TRIGGER_CYCLE;

	return (struct pace){ .cycles = MIN(cycles / plain, 1),
			      .stalls = stalls,
			      .rates = measured ? stalls : 1,
			      .slowness =
				      measured ? 1 : MIN(g_bit_storage(lost | 1), SLOWNESSES - 1) };
}

/* The events of one run through a slot that need no fitting. `flags` are its record's, if any. */
static inline float certain_events(const struct path_model *model, const struct slot *slot,
				   unsigned flags)
{
	switch (model->trigger) {
	case TRIGGER_CYCLE:
		return 1 + model->skid->waits[slot->effort] + penalty_of(flags);
	case TRIGGER_INSTRUCTION:
		return 1;
	case TRIGGER_BRANCH:
		return slot_branches(slot);
	case TRIGGER_MISPREDICT:
		return !!(flags & STEP_MISPREDICTED);
	default:
		return 0;
	}
}

/* Not if the slot's record has said all. */
static inline bool rate_applies(const struct path_model *model, const struct slot *slot,
				unsigned flags)
{
	return !flags || (model->trigger != TRIGGER_MISPREDICT &&
			  (model->trigger != TRIGGER_CYCLE || slot->flow != FLOW_CONDITIONAL));
}

/* The ways out of the tail, in order. */
struct exits {
	unsigned count;
	uint32_t slots[MOST_EXITS];
	float chances[MOST_EXITS], distances[MOST_EXITS];
};

static void find_exits(const struct path_model *model, const struct route *route,
		       struct exits *exits)
{
	uint32_t last = MIN(route->tail_end, route->tail + LONGEST_TAIL), slot = route->tail;
	float presence = 1;

	exits->count = 0;
	do {
		float chance = presence * model->odds[slot];

		if (slot == last || (chance && (exits->count == MOST_EXITS - 1 ||
						presence - chance < LEAST_PRESENCE)))
			chance = presence;
		if (chance) {
			exits->slots[exits->count] = slot;
			exits->chances[exits->count] = chance;
			exits->distances[exits->count++] =
				model->in_time ? cycles_between(model, route->tail, slot)
					       : slot - route->tail;
		}
		presence -= chance;
		slot++;
	} while (presence > 0);
}

/* A walk back along a path. */
struct walk {
	const struct path_model *model;
	const struct evidence *evidence;
	candidate_list *candidates;
	struct exits exits; /* none if the records lead up to the sample */
	float distance, last; /* x and `last` of candidates.h, for the next instruction */
	float cut_short; /* the weight of shorter distances */
	float last_stalled; /* the chance that the sample's last instruction did, unseen */
	unsigned lag;
	float cycles, stalled_tail, fit; /* see fit_of_overrun */
};

/* `next` is the first slot of the tail that comes after the candidate. */
static inline float likelihood(const struct walk *walk, float distance, uint32_t next)
{
	const struct path_model *model = walk->model;
	const struct exits *exits = &walk->exits;
	float before = up_to(exits->count ? model->stopped : model->taken, distance - walk->last),
	      sum = 0;

	if (!exits->count) {
		float taken = up_to(model->taken, distance);

		/* Its stall uses up the delay of any earlier cause, but comes before its own. */
		if (walk->last_stalled && distance)
			taken += walk->last_stalled *
				 (up_to(model->taken, distance + LONG_STALL) - taken);
		return taken - before + walk->cut_short * (1.001F - before);
	}
	for (unsigned i = 0; i < exits->count; i++) {
		float whole = distance + exits->distances[i],
		      stopped = up_to(model->stopped, whole);

		if (whole < 0)
			continue;
		/* The tail's stalls are taken to be one, which is long and seldom comes. */
		if (model->in_time) {
			float lost = stalls_between(model, next, exits->slots[i]),
			      stall = USUAL_STALL + lost;

			stopped += lost / stall * (up_to(model->stopped, whole + stall) - stopped);
		}
		sum += exits->chances[i] *
		       (stopped - before + walk->cut_short * (1 + STOPPED_LATE - before));
	}
	return sum;
}

static void note_last(struct walk *walk, uint32_t slot, float length, bool timed)
{
	const struct path_model *model = walk->model;

	walk->last = length;
	if (model->in_time && !timed && walk->evidence->sampled)
		walk->last_stalled = model->stalls[slot] / (model->stalls[slot] + LONG_STALL);
}

/* Returns false once no earlier instruction can be the cause. */
static bool walk_run(struct walk *walk, struct run_of_code run, struct pace pace, unsigned age)
{
	const struct path_model *model = walk->model;
	/* If the cause is itself a stall, the time that its run lost is taken to be that. */
	bool own_stall = model->trigger == TRIGGER_MEMORY || model->trigger == TRIGGER_MISPREDICT;
	float lost = 0;

	array_reserve(walk->candidates, run.last + 1 - run.first);
	for (uint32_t i = run.last; i >= run.first; i--, run.flags = 0) {
		const struct slot *slot = &model->track.slots.items[i];
		float distance = walk->distance + (own_stall ? 0 : lost), plain = 1, stall = 0;

		if (walk->lag) {
			walk->lag--;
			continue;
		}
		if (model->in_time) {
			plain = pace.cycles * plain_cycles(slot) + penalty_of(run.flags);
			stall = run.flags && slot->flow == FLOW_CONDITIONAL
					? 0
					: pace.stalls * model->stalls[i];
		}
		if (!walk->last && (walk->evidence->sampled || age != IN_TAIL))
			note_last(walk, i, plain + stall, pace.slowness);
		if (distance - walk->last > model->reach)
			return false;
		walk->distance += plain;
		lost += stall;

		float certain = certain_events(model, slot, run.flags);
		float possible =
			model->rates[i] && rate_applies(model, slot, run.flags) ? pace.rates : 0;
		uint32_t next = age == IN_TAIL ? i + 1 : walk->evidence->route.tail;
		float weight =
			certain || possible ? walk->fit * likelihood(walk, distance, next) : 0;

		if (weight > 0)
			walk->candidates->items[walk->candidates->count++] =
				(struct candidate){ .slot = i,
						    .run = age,
						    .slowness = pace.slowness,
						    .certain = certain * weight,
						    .possible = possible * weight };
	}
	walk->distance += lost;
	return true;
}

/*
 * The likelihood, for a cause anywhere in a run, of the cycles that the counter ran past zero. The
 * tail is not timed: mostly it takes its plain cycles, and sometimes any number more.
 */
static float fit_of_overrun(struct walk *walk, const struct route *route, unsigned age)
{
	float own = cycles_of(route, age), into = walk->evidence->overrun - 1 - walk->cycles;

	if (into < 0 || !own)
		return into < 0 ? 0 : walk->stalled_tail;
	own += penalty_of(route->runs[age].flags);
	walk->cycles += own;
	return (into < own) / own + walk->stalled_tail * MIN(into / own, 1);
}

static void begin_overrun(struct walk *walk, uint32_t tail, uint32_t end)
{
	walk->cycles = cycles_between(walk->model, tail, end);
	walk->stalled_tail =
		0.002F * MIN(stalls_between(walk->model, tail, end), USUAL_STALL) + 1e-5F;
	walk->fit = walk->evidence->overrun <= walk->cycles ? 1 / walk->cycles : 0.005F;
}

/* Counts events back from the sample. False if the path is too short. */
static bool count_back(const struct path_model *model, const struct evidence *evidence,
		       candidate_list *candidates)
{
	const struct route *route = &evidence->route;
	struct run_of_code run = { .first = route->tail, .last = evidence->sampled - 1 };
	unsigned left = evidence->overrun;

	for (unsigned passed = 0;; run = route->runs[passed++]) {
		for (uint32_t i = run.last; i >= run.first; i--) {
			left -= certain_events(model, &model->track.slots.items[i], 0) > 0;
			if (left)
				continue;
			array_push(candidates,
				   (struct candidate){ .slot = i,
						       .run = passed ? passed - 1 : IN_TAIL,
						       .certain = 1 });
			return true;
		}
		if (passed == route->count)
			return false;
	}
}

void candidates_list(const struct path_model *model, const struct evidence *evidence,
		     candidate_list *candidates)
{
	const struct route *route = &evidence->route;
	bool counted = evidence->sampled && evidence->overrun;

	if (counted &&
	    (model->trigger == TRIGGER_BRANCH || model->trigger == TRIGGER_INSTRUCTION) &&
	    count_back(model, evidence, candidates))
		return;

	struct walk walk = {
		.model = model, .evidence = evidence, .candidates = candidates, .fit = 1
	};
	uint32_t end = evidence->sampled;
	bool timed = counted && model->trigger == TRIGGER_CYCLE && model->skid->longest > 1 &&
		     route->count && route->runs[0].cycles;

	if (end) {
		walk.lag = model->lag;
		walk.cut_short =
			(model->in_time ? CUT_SHORT_IN_TIME : CUT_SHORT) / (1 + model->mean_delay);
	} else {
		find_exits(model, route, &walk.exits);
		end = walk.exits.slots[walk.exits.count - 1];
		walk.distance = -walk.exits.distances[walk.exits.count - 1];
		walk.cut_short = model->in_time ? STOPPED_SHORT_IN_TIME : STOPPED_SHORT;
	}
	if (timed)
		begin_overrun(&walk, route->tail, end);

	bool goes_on =
		walk_run(&walk, (struct run_of_code){ .first = route->tail, .last = end - 1 },
			 untimed, IN_TAIL);

	for (unsigned age = 0; goes_on && age < route->count; age++) {
		if (timed)
			walk.fit = fit_of_overrun(&walk, route, age);
		goes_on = walk_run(&walk, route->runs[age], pace_of(model, route, age), age);
	}
}

/* Returns its plain cycles, if those are what is counted. */
static float add_span(const struct path_model *model, span_list *spans, struct span span,
		      float rates)
{
	float plain = model->trigger == TRIGGER_CYCLE
			      ? span.presence * cycles_between(model, span.first, span.end)
			      : 0;

	span.presence *= rates;
	if (span.first < span.end && span.presence > 0)
		array_push(spans, span);
	return plain;
}

float spans_list(const struct path_model *model, const struct evidence *evidence, span_list *spans)
{
	const struct route *route = &evidence->route;
	struct span span = { .first = route->tail, .end = evidence->sampled, .presence = 1 };
	struct exits exits = { .count = 0 };
	float certain = 0;

	if (evidence->sampled)
		certain += add_span(model, spans, span, 1);
	else
		find_exits(model, route, &exits);
	for (unsigned i = 0; i < exits.count; i++) {
		span.end = exits.slots[i];
		certain += add_span(model, spans, span, 1);
		span.first = span.end;
		span.presence = MAX(span.presence - exits.chances[i], LEAST_PRESENCE);
	}
	for (unsigned age = 0; age < route->count; age++) {
		const struct run_of_code *run = &route->runs[age];
		const struct slot *branch = &model->track.slots.items[run->last];
		bool applies = rate_applies(model, branch, run->flags);
		struct pace pace = pace_of(model, route, age);

		span = (struct span){ .first = run->first,
				      .end = run->last + applies,
				      .presence = 1,
				      .slowness = pace.slowness };
		certain += add_span(model, spans, span, pace.rates) +
			   certain_events(model, branch, run->flags) -
			   (applies && model->trigger == TRIGGER_CYCLE);
	}
	return certain;
}
