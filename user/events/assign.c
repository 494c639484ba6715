#include "events/assign.h"

#include <string.h>

enum { COUNTERS = 64 };

/* Events with one value can share a register, so only distinct values are counted. */
static bool assign_extra_registers(struct demand *demands, unsigned count)
{
	uint64_t values[EXTRA_KINDS][2];
	unsigned used[EXTRA_KINDS] = { 0 };

	for (const struct demand *demand = demands; demand < demands + count; demand++) {
		if (demand->first_register_only) {
			values[demand->extra][0] = demand->extra_value;
			used[demand->extra] = 1;
		}
	}
	for (struct demand *demand = demands; demand < demands + count; demand++) {
		unsigned kind = demand->extra, number = 0;

		if (kind == EXTRA_NONE)
			continue;
		while (number < used[kind] && values[kind][number] != demand->extra_value)
			number++;
		if (number >= (kind == EXTRA_OFFCORE && !demand->first_register_only ? 2 : 1))
			return false;
		values[kind][number] = demand->extra_value;
		used[kind] = MAX(used[kind], number + 1);
		demand->extra_number = number;
	}
	return true;
}

static unsigned best_of(uint64_t counters)
{
	return __builtin_ctzll((counters & ~GENERAL_COUNTERS) ?: counters);
}

struct matching {
	struct demand *holders[COUNTERS];
	uint64_t free, tried;
};

/*
 * Takes a free counter, or one whose holder can move. This is the augmenting path of Kuhn's
 * bipartite matching (1955), so an assignment is found whenever there is one.
 */
static bool find_room(struct matching *matching, struct demand *demand)
{
	uint64_t choices;

	while ((choices = demand->counters & ~matching->tried)) {
		unsigned counter = best_of((choices & matching->free) ?: choices);

		matching->tried |= COUNTER(counter);
		if (matching->free & COUNTER(counter) ||
		    find_room(matching, matching->holders[counter])) {
			matching->free &= ~COUNTER(counter);
			matching->holders[counter] = demand;
			demand->counter = counter;
			return true;
		}
	}
	return false;
}

static bool match_singles(struct demand *demands, unsigned count, uint64_t taken)
{
	struct matching matching = { .free = ~taken };

	for (struct demand *demand = demands; demand < demands + count; demand++) {
		matching.tried = taken;
		if (!demand->pair && !find_room(&matching, demand))
			return false;
	}
	return true;
}

/* Matching cannot express pairs, but a core has room for so few that every way can be tried. */
static bool match(struct demand *demands, unsigned count, unsigned from, uint64_t taken)
{
	while (from < count && !demands[from].pair)
		from++;
	if (from == count)
		return match_singles(demands, count, taken);
	for (uint64_t left = demands[from].counters; left; left &= left - 1) {
		unsigned counter = demands[from].counter = __builtin_ctzll(left);
		uint64_t both = UINT64_C(3) << counter;

		if (!(taken & both) && match(demands, count, from + 1, taken | both))
			return true;
	}
	return false;
}

bool assign_together(struct demand *demands, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		demands[i].group = SEP_GROUP_ALWAYS;
	return count <= COUNTERS && assign_extra_registers(demands, count) &&
	       match(demands, count, 0, 0);
}

enum { UNASSIGNED = UINT8_MAX };

/* Whether it can count at any time, whatever else does. */
static bool is_independent(const struct demand *demands, unsigned count, unsigned own)
{
	return !demands[own].extra && !demands[own].joined &&
	       (own + 1 == count || !demands[own + 1].joined);
}

/* Gives fixed counters, and any to pinned demands, for good. Returns those counters. */
static uint64_t keep_counters(struct demand *demands, unsigned count)
{
	uint64_t kept = 0;

	for (unsigned i = 0; i < count; i++) {
		struct demand *demand = &demands[i];
		uint64_t choices =
			demand->counters & ~kept & (demand->pinned ? ~0ULL : ~GENERAL_COUNTERS);

		demand->group = UNASSIGNED;
		for (unsigned other = 0; other < count; other++)
			if (other != i && __builtin_popcountll(demands[other].counters) == 1)
				choices &= ~demands[other].counters;
		if (!choices || !is_independent(demands, count, i))
			continue;
		demand->group = SEP_GROUP_ALWAYS;
		/* Of the general counters, the highest is the one that fewest events need. */
		demand->counter =
			choices & ~GENERAL_COUNTERS ? best_of(choices) : g_bit_storage(choices) - 1;
		kept |= COUNTER(demand->counter);
	}
	return kept;
}

/* Finds counters for a group's members, moving them if need be. Changes nothing if it fails. */
static bool assign_group(struct demand *demands, unsigned count, unsigned group, uint64_t taken)
{
	g_autofree struct demand *members = g_new(struct demand, count);
	unsigned size = 0;

	for (unsigned i = 0; i < count; i++)
		if (demands[i].group == group)
			members[size++] = demands[i];
	/* An empty group would waste its time slice. */
	if (!size || !assign_extra_registers(members, size) || !match(members, size, 0, taken))
		return false;
	for (unsigned i = 0, assigned = 0; i < count; i++)
		if (demands[i].group == group)
			demands[i] = members[assigned++];
	return true;
}

static void set_group(struct demand *demands, unsigned count, unsigned first, unsigned group)
{
	for (unsigned i = first; i == first || (i < count && demands[i].joined); i++)
		demands[i].group = group;
}

/* Adds a demand and those joined to it to a group. */
static bool join_group(struct demand *demands, unsigned count, unsigned first, unsigned group,
		       uint64_t kept)
{
	set_group(demands, count, first, group);
	if (assign_group(demands, count, group, kept))
		return true;
	set_group(demands, count, first, UNASSIGNED);
	return false;
}

/* Whether every group can do without a counter, if `leaving` is taken from its own. */
static bool spare_counter(struct demand *demands, unsigned count, unsigned leaving, unsigned groups,
			  uint64_t taken)
{
	g_autofree struct demand *trial = g_memdup2(demands, count * sizeof(*demands));

	trial[leaving].group = SEP_GROUP_ALWAYS;
	for (unsigned group = 1; group <= groups; group++)
		if (!assign_group(trial, count, group, taken))
			return false;
	memcpy(demands, trial, count * sizeof(*demands));
	return true;
}

/* Groups seldom come out full, and what they leave free lets some events count all the time. */
static void stop_needless_multiplexing(struct demand *demands, unsigned count, unsigned groups,
				       uint64_t kept)
{
	for (unsigned i = 0; i < count; i++) {
		uint64_t choices = demands[i].counters & ~kept;

		if (demands[i].group == SEP_GROUP_ALWAYS || demands[i].pair ||
		    !is_independent(demands, count, i))
			continue;
		for (; choices; choices &= choices - 1) {
			unsigned counter = __builtin_ctzll(choices);

			if (spare_counter(demands, count, i, groups, kept | COUNTER(counter))) {
				demands[i].counter = counter;
				kept |= COUNTER(counter);
				break;
			}
		}
	}
}

bool assign_in_groups(struct demand *demands, unsigned count)
{
	if (assign_together(demands, count))
		return true;

	uint64_t kept = keep_counters(demands, count);
	unsigned groups = 0;

	/* Those with the fewest choices go first. */
	for (int choices = 0; choices <= COUNTERS; choices++) {
		for (unsigned i = 0; i < count; i++) {
			unsigned group = 1;

			if (demands[i].group != UNASSIGNED || demands[i].joined ||
			    __builtin_popcountll(demands[i].counters & ~kept) != choices)
				continue;
			while (!join_group(demands, count, i, group, kept))
				if (group++ > groups)
					return false;
			groups = MAX(groups, group);
		}
	}
	stop_needless_multiplexing(demands, count, groups, kept);
	return true;
}
