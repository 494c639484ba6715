#include "events/assign.h"

enum { COUNTERS = 64 };

/* Events with one value can share a register, so only distinct values are counted. */
static bool assign_extra_registers(struct demand *demands, unsigned count)
{
	uint64_t values[EXTRA_KINDS][2];
	unsigned used[EXTRA_KINDS] = { 0 };

	for (struct demand *demand = demands; demand < demands + count; demand++) {
		unsigned kind = demand->extra, number = 0;

		if (kind == EXTRA_NONE)
			continue;
		while (number < used[kind] && values[kind][number] != demand->extra_value)
			number++;
		if (number == (kind == EXTRA_OFFCORE ? 2 : 1))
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

/* Takes a free counter, or one whose holder can move: an augmenting path. */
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

enum { UNPLACED = UINT8_MAX };

static bool is_needed_by_another(const struct demand *demands, unsigned count, unsigned own,
				 unsigned counter)
{
	for (unsigned i = 0; i < count; i++)
		if (i != own && demands[i].counters == COUNTER(counter))
			return true;
	return false;
}

/* Returns the counters that it gave away for good. */
static uint64_t keep_fixed_counters(struct demand *demands, unsigned count)
{
	uint64_t kept = 0;

	for (unsigned i = 0; i < count; i++) {
		uint64_t fixed = demands[i].counters & ~GENERAL_COUNTERS & ~kept;
		bool alone = !demands[i].joined && (i + 1 == count || !demands[i + 1].joined);

		demands[i].group = UNPLACED;
		if (fixed && alone && !demands[i].extra &&
		    !is_needed_by_another(demands, count, i, best_of(fixed)) &&
		    (fixed & (fixed - 1)) == 0) {
			demands[i].group = SEP_GROUP_ALWAYS;
			demands[i].counter = best_of(fixed);
			kept |= fixed;
		}
	}
	return kept;
}

/* Adds a demand and those joined to it to a group, whose members may move to make room. */
static bool join_group(struct demand *demands, unsigned count, unsigned first, unsigned group,
		       uint64_t kept)
{
	g_autofree struct demand *trial = g_new(struct demand, count);
	g_autofree unsigned *origins = g_new(unsigned, count);
	unsigned size = 0, end = first + 1;

	while (end < count && demands[end].joined)
		end++;
	for (unsigned i = 0; i < count; i++) {
		if (demands[i].group == group || (i >= first && i < end)) {
			trial[size] = demands[i];
			origins[size++] = i;
		}
	}
	if (!assign_extra_registers(trial, size) || !match(trial, size, 0, kept))
		return false;
	for (unsigned i = 0; i < size; i++) {
		demands[origins[i]] = trial[i];
		demands[origins[i]].group = group;
	}
	return true;
}

bool assign_in_groups(struct demand *demands, unsigned count)
{
	if (assign_together(demands, count))
		return true;

	uint64_t kept = keep_fixed_counters(demands, count);
	unsigned groups = 0;

	/* Those with the fewest choices go first. */
	for (int choices = 0; choices <= COUNTERS; choices++) {
		for (unsigned i = 0; i < count; i++) {
			unsigned group = 1;

			if (demands[i].group != UNPLACED || demands[i].joined ||
			    __builtin_popcountll(demands[i].counters & ~kept) != choices)
				continue;
			while (!join_group(demands, count, i, group, kept))
				if (group++ > groups)
					return false;
			groups = MAX(groups, group);
		}
	}
	return true;
}
