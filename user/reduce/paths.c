#include "reduce/paths.h"

/* One path in two is kept after this many samples, one in three after as many again, and so on. */
enum { SAMPLES_A_STRIDE = 1 << 15 };
/* A location's first sample always keeps its path, and its next few are likelier to. */
enum { STRIDE_A_SAMPLE = 8 };
/* Only a rolling recording looks at a path's time, and a round one takes no room. */
#define TIME_STEP (UINT64_C(1) << 24)

void path_keeper_free(struct path_keeper *keeper)
{
	for_each(tally, &keeper->tallies)
		array_free(&tally->by_location);
	array_free(&keeper->tallies);
}

/* How many samples this one stands for, or 0 if it is left out. */
static unsigned draw(struct path_keeper *keeper, const struct point *point)
{
	if (point->event_type >= keeper->tallies.count)
		array_resize(&keeper->tallies, point->event_type + 1);

	struct path_tally *tally = &keeper->tallies.items[point->event_type];

	if (point->location >= tally->by_location.count)
		array_resize(&tally->by_location, point->location + 1);

	uint16_t *here = &tally->by_location.items[point->location];
	unsigned stride = 1 + MIN(tally->samples / SAMPLES_A_STRIDE, *here * STRIDE_A_SAMPLE);

	tally->samples++;
	*here += *here < UINT16_MAX / STRIDE_A_SAMPLE;
	return table_hash(&tally->samples, sizeof(tally->samples)) % stride ? 0 : stride;
}

static bool in_mode_of(uint64_t address, uint64_t ip)
{
	return address && is_kernel_address(address) == is_kernel_address(ip);
}

/*
 * Records that do not freeze may go on into the interrupt's handler. Skylake can write the last one
 * twice as it freezes them.
 */
static unsigned find_newest(const struct sample_record *sample)
{
	const struct branch *branches = sample->branches;

	for (unsigned i = 0; i < sample->branch_count && !in_mode_of(branches[i].to, sample->ip);
	     i++)
		if (branches[i].from == sample->ip)
			return i + 1;
	return sample->branch_count > 1 && branches[0].from == branches[1].from &&
	       branches[0].to > branches[0].from;
}

static uint32_t branch_row(struct locator *locator, struct program *program, uint64_t from,
			   uint64_t to)
{
	struct recording *recording = locator->recording;
	struct location source =
		from ? locate_address(locator, program, from, 0) : (struct location){ 0 };
	struct location target = locate_address(locator, program, to, 0);
	uint32_t known = recording->branches.count;
	uint32_t row = table_intern(&recording->branches,
				    (struct taken_branch){ .from = source.offset,
							   .to = target.offset,
							   .from_module = source.module,
							   .to_module = target.module });

	/* A module's code is read only if some location lies in it. */
	if (row == known && source.module != target.module) {
		table_intern(&recording->locations, source);
		table_intern(&recording->locations, target);
	}
	return row;
}

void path_keeper_add(struct path_keeper *keeper, struct locator *locator, struct program *program,
		     const struct sample_record *record, const struct sample *sample)
{
	if (!keeper->depth || record->flags & (SAMPLE_BRANCHES_ARE_CALLS | SAMPLE_SOME_BRANCHES))
		return;

	struct recording *recording = locator->recording;
	const struct point *point = &recording->points.items[sample->point];
	const struct branch *branches = record->branches;
	unsigned newest = find_newest(record), end = newest;
	unsigned most = MIN(record->branch_count, newest + keeper->depth);

	/* A path goes back no further than the last change of mode. */
	while (end < most && in_mode_of(branches[end].to, record->ip) &&
	       in_mode_of(branches[end++].from, record->ip))
		continue;

	struct branch_path path = { .time = MAX(sample->time / TIME_STEP * TIME_STEP,
						array_last(&recording->paths)->time),
				    .event_type = point->event_type,
				    .location = point->location,
				    .samples = end > newest ? draw(keeper, point) : 0,
				    .overrun = record->overrun };

	if (!path.samples)
		return;
	while (end-- > newest) {
		const struct branch *branch = &branches[end];
		uint64_t from = in_mode_of(branch->from, record->ip) ? branch->from : 0;

		array_push(&recording->steps,
			   (struct branch_step){
				   .older = path.step,
				   .branch = branch_row(locator, program, from, branch->to),
				   .cycles = branch->cycles,
				   .flags = branch->flags });
		path.step = recording->steps.count - 1;
	}
	array_push(&recording->paths, path);
}
