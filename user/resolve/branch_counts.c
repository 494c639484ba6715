#include "resolve/branch_counts.h"

/* A branch's target has few exits, so each has a list of its ranges. */
struct listed_range {
	uint32_t exit, next;
	uint64_t count, cycles;
};

struct branch_tally {
	uint64_t count, mispredicts;
	uint32_t first_range;
};

/* No real target has as many, and a file must not be able to make the search long. */
enum { MOST_EXITS = 4096 };
enum { AHEAD = 24 };

typedef ARRAY(struct listed_range) range_list;

static struct listed_range *range_for(range_list *ranges, struct branch_tally *entry, uint32_t exit)
{
	unsigned exits = 0;

	for (uint32_t i = entry->first_range; i; i = ranges->items[i].next)
		if (ranges->items[i].exit == exit || ++exits == MOST_EXITS)
			return &ranges->items[exits == MOST_EXITS ? 0 : i];
	array_push(ranges, (struct listed_range){ .exit = exit, .next = entry->first_range });
	entry->first_range = ranges->count - 1;
	return array_last(ranges);
}

static void count_path(const struct recording *recording, const struct branch_path *path,
		       struct branch_tally *tallies, range_list *ranges)
{
	const struct branch_step *steps = recording->steps.items;
	const struct branch_step *step = &steps[path->step];

	for (unsigned age = 0; step != steps && age < LONGEST_PATH;
	     age++, step = &steps[step->older]) {
		/* A path's steps mostly follow those of the path before. */
		if (step + 2 * AHEAD < steps + recording->steps.count) {
			__builtin_prefetch(&tallies[step[2 * AHEAD].branch]);
			__builtin_prefetch(&ranges->items[tallies[step[AHEAD].branch].first_range]);
		}
		tallies[step->branch].count += path->samples;
		tallies[step->branch].mispredicts +=
			step->flags & STEP_MISPREDICTED ? path->samples : 0;
		if (!step->older)
			break;

		struct listed_range *range =
			range_for(ranges, &tallies[steps[step->older].branch], step->branch);

		range->count += path->samples;
		range->cycles += (uint64_t)path->samples * step->cycles;
	}
}

/* Records can be lost in between, as when an interrupt comes or the processor sleeps. */
static bool is_straight(const struct taken_branch *entry, const struct taken_branch *exit)
{
	return entry->to_module == exit->from_module && entry->to <= exit->from;
}

static void count_event_type(struct recording *recording, uint32_t event_type)
{
	g_autofree struct branch_tally *tallies =
		g_new0(struct branch_tally, recording->branches.count);
	const struct taken_branch *branches = recording->branches.items;
	range_list ranges = { 0 };

	array_resize(&ranges, 1);
	for_each(path, &recording->paths)
		if (path->event_type == event_type)
			count_path(recording, path, tallies, &ranges);
	for (uint32_t row = 1; row < recording->branches.count; row++) {
		if (tallies[row].count)
			array_push(
				&recording->names.branch_counts,
				(struct branch_count){ .event_type = event_type,
						       .branch = row,
						       .count = tallies[row].count,
						       .mispredicts = tallies[row].mispredicts });
		for (uint32_t i = tallies[row].first_range; i; i = ranges.items[i].next)
			if (is_straight(&branches[row], &branches[ranges.items[i].exit]))
				array_push(
					&recording->names.range_counts,
					(struct range_count){ .event_type = event_type,
							      .entry = row,
							      .exit = ranges.items[i].exit,
							      .count = ranges.items[i].count,
							      .cycles = ranges.items[i].cycles });
	}
	array_free(&ranges);
}

void branches_count(struct recording *recording)
{
	g_autofree bool *has_paths = g_new0(bool, recording->event_types.count);

	for_each(path, &recording->paths)
		has_paths[path->event_type] = true;
	for (uint32_t event_type = 1; event_type < recording->event_types.count; event_type++)
		if (has_paths[event_type])
			count_event_type(recording, event_type);
}
