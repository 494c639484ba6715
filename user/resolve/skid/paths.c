#include "resolve/skid/paths.h"

#include <math.h>

#include "machine/freeze.h"
#include "resolve/skid/path_fit.h"

/* More paths would take longer, and add little to the rates of the code that matters. */
enum { MOST_FITTED = 40000 };
enum { FEW_AMONG = 10, AHEAD = 4 };
/* On an unknown machine: the share of samples that records must lead to, if they do not freeze. */
#define LEAST_IN_SIGHT 0.9
/* And the share of the skid that they are taken to see if they do. */
#define GUESSED_SHARE 0.5F

/* A call that the records have seen. The two functions are the key. */
struct known_call {
	uint32_t caller, callee;
	uint32_t returns_to; /* a node */
};

/* A path, and the node of its sample. */
struct lead {
	uint32_t location, node;
	uint32_t step;
	uint16_t samples, overrun;
};

struct follower {
	struct graph *graph;
	struct path_model model;
	ARRAY(struct lead) leads; /* in the order of the points */
	bool is_guessed; /* the machine was not measured */
	TABLE(struct known_call) calls;
	candidate_list candidates;
	cause_list causes;
	uint32_t *cause_of_slot; /* one more than its position in `causes` */
	ARRAY(uint32_t) blamed_slots;
};

static uint32_t location_of(const struct follower *follower, const struct skidded_point *skidded)
{
	return follower->graph->recording->points.items[skidded->point].location;
}

static void list_leads(struct follower *follower, uint32_t event_type,
		       const skidded_list *skidded_points)
{
	const struct recording *recording = follower->graph->recording;
	g_autofree uint32_t *counts = g_new0(uint32_t, recording->locations.count);
	g_autofree uint32_t *ends = g_new0(uint32_t, recording->locations.count);

	for_each(path, &recording->paths)
		counts[path->location] += path->event_type == event_type;
	for_each(skidded, skidded_points) {
		uint32_t location = location_of(follower, skidded);

		for (; counts[location]; counts[location]--) {
			array_push(&follower->leads,
				   (struct lead){ .location = location, .node = skidded->node });
			ends[location] = follower->leads.count;
		}
	}
	for_each(path, &recording->paths) {
		if (path->event_type != event_type || !ends[path->location])
			continue;

		struct lead *lead = &follower->leads.items[--ends[path->location]];

		lead->step = path->step;
		lead->samples = path->samples;
		lead->overrun = path->overrun;
	}
}

static bool is_in_kernel(const struct recording *recording, const struct lead *lead)
{
	enum module_kind kind =
		recording->modules.items[recording->locations.items[lead->location].module].kind;

	return kind >= MODULE_KERNEL && kind <= MODULE_KERNEL_CODE;
}

/*
 * Records that do not freeze are of no use unless they lead to the sample: in the kernel they may
 * be those of the interrupt's handler.
 */
static bool gather(const struct follower *follower, const struct lead *lead,
		   struct evidence *evidence)
{
	const struct track *track = &follower->model.track;

	if (!lead->samples || !track_route(track, lead->step, &evidence->route))
		return false;
	evidence->overrun = lead->overrun;
	evidence->sampled = 0;
	if (follower->model.freezes)
		return !follower->is_guessed || !is_in_kernel(follower->graph->recording, lead);
	evidence->sampled = track_slot_in_tail(track, &evidence->route, lead->node);
	return evidence->sampled;
}

/* Another machine's recording does not say whether its records freeze, but its samples show it. */
static float guess_share(const struct follower *follower)
{
	const struct track *track = &follower->model.track;
	uint32_t all = 0, in_sight = 0;
	struct route route;

	for_each(lead, &follower->leads) {
		if (is_in_kernel(follower->graph->recording, lead) ||
		    !track_route(track, lead->step, &route))
			continue;
		all++;
		in_sight += !!track_slot_in_tail(track, &route, lead->node);
	}
	return in_sight >= LEAST_IN_SIGHT * all ? 1 : GUESSED_SHARE;
}

static enum trigger trigger_of(const struct recording *recording,
			       const struct event_type *event_type)
{
	g_autofree char *name = g_ascii_strdown(recording_text(recording, event_type->name), -1);

	switch (event_type->cause) {
	case CAUSE_TIME:
		return TRIGGER_CYCLE;
	case CAUSE_MEMORY:
		return TRIGGER_MEMORY;
	case CAUSE_BRANCH:
		return counts_all_branches(name) ? TRIGGER_BRANCH
		       : strstr(name, "mis")	 ? TRIGGER_MISPREDICT
						 : TRIGGER_SOME_BRANCHES;
	default:
		return TRIGGER_INSTRUCTION;
	}
}

static void fit_rates(struct follower *follower)
{
	struct path_fit fit = path_fit_begin(&follower->model);
	unsigned stride = 1 + follower->leads.count / MOST_FITTED;
	struct evidence evidence;

	for (uint32_t i = 0; i < follower->leads.count; i += stride)
		if (gather(follower, &follower->leads.items[i], &evidence))
			path_fit_add(&fit, &evidence, follower->leads.items[i].samples);
	path_fit_finish(&fit);
}

static uint32_t function_of(const struct follower *follower, uint32_t node)
{
	return graph_body_of(follower->graph, node)->function;
}

static void learn_calls(struct follower *follower)
{
	const struct track *track = &follower->model.track;

	for (uint32_t row = 1; row < follower->graph->recording->branches.count; row++) {
		const struct slot *from = &track->slots.items[track->branches[row].from];
		uint32_t to = track->slots.items[track->branches[row].to].node;
		bool calls = from->flow == FLOW_CALL;

		if (!calls && from->flow != FLOW_RETURN)
			continue;

		struct known_call call = {
			.caller = function_of(follower, calls ? from->node : to),
			.callee = function_of(follower, calls ? to : from->node),
			.returns_to = calls ? graph_neighbour(follower->graph, from->node, 1) : to
		};

		table_intern_key(&follower->calls, &call, offsetof(struct known_call, returns_to));
	}
}

static uint32_t return_of_call(struct follower *follower, uint32_t caller, uint32_t callee)
{
	struct known_call key = { .caller = caller, .callee = callee };
	uint32_t row =
		table_find_key(&follower->calls, &key, offsetof(struct known_call, returns_to));

	return row == TABLE_ABSENT ? 0 : follower->calls.items[row].returns_to;
}

/* What ran after the records froze is not known, only which functions call which. */
static void guess_stack(struct follower *follower, uint32_t sampled, struct cause *cause)
{
	uint32_t own = function_of(follower, cause->node), landed = function_of(follower, sampled);

	if (own == landed)
		return;
	cause->returns_to = return_of_call(follower, landed, own);
	cause->flags = BLAME_DOUBTFUL | (!cause->returns_to && return_of_call(follower, own, landed)
						 ? BLAME_LEAVES_CALL
						 : 0);
}

/* A blame can leave one call and enter one; beyond that its stack is approximate. */
static void follow_stack(const struct follower *follower, const struct route *route, unsigned run,
			 struct cause *cause)
{
	const struct slot *slots = follower->model.track.slots.items;
	unsigned entered = 0, left = 0;

	for (unsigned age = 0; run != IN_TAIL && age <= run; age++) {
		enum flow flow = slots[route->runs[age].last].flow;

		if (flow == FLOW_RETURN && !entered++)
			cause->returns_to =
				slots[age ? route->runs[age - 1].first : route->tail].node;
		else if (flow == FLOW_CALL && entered)
			entered--;
		else if (flow == FLOW_CALL)
			left++;
	}
	cause->returns_to = entered ? cause->returns_to : 0;
	cause->flags =
		(left ? BLAME_LEAVES_CALL : 0) | (left > 1 || entered > 1 ? BLAME_DOUBTFUL : 0);
}

static void add_causes(struct follower *follower, const struct evidence *evidence, uint32_t sampled,
		       float samples)
{
	const struct path_model *model = &follower->model;
	float total = 0;

	follower->candidates.count = 0;
	candidates_list(model, evidence, &follower->candidates);
	for_each(candidate, &follower->candidates)
		total += candidate->certain = candidate_weight(model, candidate);
	for_each(candidate, &follower->candidates) {
		uint32_t *position = &follower->cause_of_slot[candidate->slot];

		if (candidate->certain < 1e-3F * total)
			continue;
		if (!*position) {
			struct cause cause = {
				.node = model->track.slots.items[candidate->slot].node
			};

			if (evidence->sampled)
				follow_stack(follower, &evidence->route, candidate->run, &cause);
			else
				guess_stack(follower, sampled, &cause);
			array_push(&follower->causes, cause);
			array_push(&follower->blamed_slots, candidate->slot);
			*position = follower->causes.count;
		}
		follower->causes.items[*position - 1].weight +=
			samples * candidate->certain / total;
	}
}

/* A location's points differ only in hints that paths make needless. Returns the lead after its
 * own. */
static uint32_t find_causes(struct follower *follower, uint32_t location, uint32_t next)
{
	const struct lead *leads = follower->leads.items;
	struct evidence evidence;

	for_each(slot, &follower->blamed_slots)
		follower->cause_of_slot[*slot] = 0;
	follower->blamed_slots.count = follower->causes.count = 0;
	for (; next < follower->leads.count && leads[next].location == location; next++) {
		if (next + 2 * AHEAD < follower->leads.count)
			track_prefetch(&follower->model.track, leads[next + AHEAD].step,
				       leads[next + 2 * AHEAD].step);
		if (gather(follower, &leads[next], &evidence))
			add_causes(follower, &evidence, leads[next].node, leads[next].samples);
	}
	return next;
}

/* With no skid to speak of, an instruction that is interrupted part-way keeps its time. */
static bool may_be_under_way(const struct follower *follower, const struct skidded_point *skidded)
{
	const struct graph *graph = follower->graph;

	return follower->model.trigger == TRIGGER_CYCLE && follower->model.mean_delay < 1 &&
	       (graph->recording->points.items[skidded->point].flags & POINT_RESTARTED ||
		graph_instruction(graph, skidded->node).traits & TRAIT_REPEATS);
}

/* A few samples, scattered among those that had paths, cannot be fitted by themselves. */
static void leave_the_few(struct follower *follower, skidded_list *rest, uint64_t all)
{
	uint64_t samples = 0;

	for_each(skidded, rest)
		samples += skidded->count;
	if (samples > all / FEW_AMONG || follower->model.mean_delay < 1)
		return;
	for_each(skidded, rest) {
		follower->causes.count = 0;
		array_push(&follower->causes, (struct cause){ .node = skidded->node,
							      .flags = BLAME_DOUBTFUL,
							      .weight = 1 });
		causes_commit(follower->graph, skidded, &follower->causes);
	}
	rest->count = 0;
}

static void blame_points(struct follower *follower, skidded_list *skidded_points)
{
	uint32_t left = 0, location = 0, next = 0;
	uint64_t samples = 0;

	follower->cause_of_slot = g_new0(uint32_t, follower->model.track.slots.count);
	for_each(skidded, skidded_points) {
		if (location != location_of(follower, skidded))
			next = find_causes(follower, location_of(follower, skidded), next);
		location = location_of(follower, skidded);
		samples += skidded->count;

		/* This is emptied, and the next point needs the same. */
		cause_list causes = follower->causes;

		if (causes.count && !may_be_under_way(follower, skidded))
			causes_commit(follower->graph, skidded, &causes);
		else
			skidded_points->items[left++] = *skidded;
	}
	skidded_points->count = left;
	leave_the_few(follower, skidded_points, samples);
}

/* Mostly short, but the records are worth following a long way. */
static void assume_skid(struct skid *skid, enum trigger trigger)
{
	unsigned longest =
		trigger == TRIGGER_CYCLE || trigger == TRIGGER_INSTRUCTION ? 1 : MOST_SKID;

	*skid = (struct skid){ 0 };
	for (unsigned distance = 1; distance <= longest; distance++)
		skid->chances[distance] = powf(distance + 3, -2);
	skid_normalise(skid);
}

void skid_follow_paths(struct graph *graph, uint32_t event_type, skidded_list *skidded_points,
		       const struct skid *measured)
{
	const struct recording *recording = graph->recording;
	const struct event_type *type = &recording->event_types.items[event_type];
	const struct record_gap *gap = &recording->info.record_gap;
	enum trigger trigger = trigger_of(recording, type);
	struct skid skid = *measured;
	struct follower follower = { .graph = graph,
				     .is_guessed = !gap->measured || !skid.measured };
	float share = follower.is_guessed ? 1 : freeze_share(&skid, gap);

	if (recording->paths.count < 2 || freeze_hides_cause(share, type->cause))
		return;
	list_leads(&follower, event_type, skidded_points);
	track_init(&follower.model.track, graph, event_type);
	if (follower.is_guessed)
		share = guess_share(&follower);
	if (!skid.measured || (share < 1 && follower.is_guessed))
		assume_skid(&skid, trigger);
	if (follower.leads.count && (share == 1 || skid.longest > 1)) {
		path_model_init(&follower.model, trigger, &skid, share, skidded_points);
		if (trigger != TRIGGER_BRANCH && trigger != TRIGGER_INSTRUCTION && skid.longest > 1)
			fit_rates(&follower);
		learn_calls(&follower);
		blame_points(&follower, skidded_points);
	}
	path_model_free(&follower.model);
	array_free(&follower.leads);
	g_free(follower.cause_of_slot);
	table_free(&follower.calls);
	array_free(&follower.candidates);
	array_free(&follower.causes);
	array_free(&follower.blamed_slots);
}
