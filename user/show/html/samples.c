#include "base/text.h"
#include "profile/filter.h"
#include "profile/idle.h"
#include "show/html/parts.h"
#include "show/text/format.h"

enum { FEWEST_SLICES = 2000, MOST_TICKS = 30000000 };
enum { DOUBT_SHARED = 1, DOUBT_GUESSED = 2 };

/* Samples that differ only in their time and their track. */
struct site {
	uint32_t leaf, raw_location, doubt; /* the key */
	uint32_t node, function, call, place, column, raw_instruction;
};

/* What a hit has besides its stack. */
struct track {
	uint32_t column, thread, cpu, mark, detail, state, system_call, benchmark; /* the key */
	uint32_t is_idle;
};

struct tick {
	uint64_t weight;
	uint32_t slice, site, track, count;
};

/* A wait that outlasts its slice. A range gets its own part of it. */
struct span {
	struct tick tick;
	uint64_t start;
};

struct gathering {
	struct page *page;
	TABLE(struct site) sites;
	TABLE(struct track) tracks;
	ARRAY(struct tick) ticks;
	ARRAY(struct span) spans;
	ARRAY(uint32_t) event_types; /* of each column, in its recording */
};

/* The hit's real function, or the inlined one that it is charged to. */
static uint32_t function_of(const struct stacks *stacks, const struct recording *recording,
			    const struct hit *hit, uint32_t node)
{
	const struct names *names = &recording->names;
	uint32_t found = 0;

	for (uint32_t scope = hit_scope(recording, hit);;
	     scope = names->scopes.items[scope].inlined_at) {
		const struct stack_frame *frame = stacks_frame(stacks, node);

		if (names->scopes.items[scope].function == hit_function(recording, hit))
			found = frame->function;
		if (!frame->inlined)
			return found ?: frame->function;
		node = stacks->nodes.items[node].caller;
	}
}

static uint32_t site_of(struct gathering *gathering, const struct run *run, const struct hit *hit,
			uint32_t leaf)
{
	struct page *page = gathering->page;
	struct site key = { .leaf = leaf,
			    .raw_location =
				    run->recording->points.items[hit->sample.point].location,
			    .doubt = (hit->shared ? DOUBT_SHARED : 0) |
				     (hit->blame_flags & BLAME_DOUBTFUL ? DOUBT_GUESSED : 0) };
	uint32_t row = table_intern_key(&gathering->sites, &key, offsetof(struct site, node));
	struct site *site = &gathering->sites.items[row];

	if (site->node)
		return row;
	site->node = page->stacks.leaves.items[leaf].node;
	site->column = page->stacks.leaves.items[leaf].column;
	site->function = function_of(&page->stacks, run->recording, hit, site->node);
	site->call = page_calls_add(page->calls, run, hit, site->node);
	site->place = page_values_of_place(page->values, run, hit);
	site->raw_instruction = page->code.instructions[run->number][key.raw_location];
	array_resize(&gathering->event_types, page->stacks.columns.count);
	gathering->event_types.items[site->column] = hit->event_type;
	return row;
}

static uint32_t track_of(struct gathering *gathering, const struct run *run, const struct hit *hit,
			 uint32_t column)
{
	const struct profile *profile = gathering->page->request->profile;
	uint32_t known = gathering->tracks.count;
	struct track track = { column,		 hit->sample.thread, hit->sample.cpu,
			       hit->sample.mark, hit->sample.detail, hit->state,
			       hit->system_call, hit->benchmark };
	uint32_t row =
		table_intern_key(&gathering->tracks, &track, offsetof(struct track, is_idle));

	if (row < known)
		return row;
	page_values_add_track(gathering->page->values, run, hit);
	gathering->tracks.items[row].is_idle =
		hit->state && profile->filter->idle < IDLE_HIDE &&
		hit_is_idle(run->recording, run_idle_threads(&profile->runs.items[run->number]),
			    hit);
	return row;
}

static bool is_wait(enum event_kind kind)
{
	return kind == KIND_BLOCKED || kind == KIND_RUNNABLE;
}

static void add_hit(void *context, const struct run *run, const struct hit *hit, uint32_t leaf)
{
	struct gathering *gathering = context;
	const struct page *page = gathering->page;
	const struct sample *sample = &hit->sample;

	if (gathering->ticks.count + gathering->spans.count > MOST_TICKS)
		return;

	struct tick tick = { .weight = sample->weight,
			     .slice = page_slice_at(page, sample->time),
			     .site = site_of(gathering, run, hit, leaf),
			     .track = track_of(gathering, run, hit,
					       page->stacks.leaves.items[leaf].column),
			     .count = MIN(sample->count, UINT32_MAX) };

	if (hit->state && is_wait(run->recording->event_types.items[hit->state].kind) &&
	    page_slice_at(page, sample->time + sample->weight) != tick.slice)
		array_push(&gathering->spans, (struct span){ tick, sample->time });
	else
		array_push(&gathering->ticks, tick);
}

/* Whether its Raw counts can differ, and are where the points say. */
static bool is_corrected(const struct recording *recording, const struct filter *filter,
			 uint32_t event_type)
{
	if (filter->raw || filter->charge.to || filter->modules || filter->functions)
		return false;
	for_each(blame, &recording->names.blames)
		if (blame->share && recording->points.items[blame->point].event_type == event_type)
			return true;
	return false;
}

static json_t *columns_of(struct gathering *gathering)
{
	static const char *const kinds[] = {
		[KIND_SAMPLED] = "sampled", [KIND_BLOCKED] = "wait",	[KIND_RUNNABLE] = "wait",
		[KIND_HEAP] = "heap",	    [KIND_CALLS] = "calls",	[KIND_RUNNING] = "running",
		[KIND_WALL_CLOCK] = "wall", [KIND_UNKNOWN] = "unknown",
	};
	const struct page *page = gathering->page;
	const struct profile *profile = page->request->profile;
	json_t *columns = json_array();

	array_resize(&gathering->event_types, page->stacks.columns.count);
	for (uint32_t n = 0; n < page->stacks.columns.count; n++) {
		const struct column *column = &page->stacks.columns.items[n];
		const struct recording *recording = profile_recording(profile, column->recording);
		uint32_t event_type = gathering->event_types.items[n];
		bool is_main = event_type == filter_main_event_type(profile->filter, recording);

		json_array_append_new(
			columns,
			json_pack("{so ss ss ss si sb si}", "name", json_text(column->name), "unit",
				  unit_names[column->unit], "kind", kinds[column->kind], "counted",
				  format_counted_things(column), "order", is_main ? 0 : event_type,
				  "corrected", is_corrected(recording, profile->filter, event_type),
				  "version", page->request->versions[column->recording]));
	}
	return columns;
}

static void add_tables(struct gathering *gathering)
{
	struct page *page = gathering->page;
	const struct filter *filter = page->request->profile->filter;
	g_autofree uint32_t *nodes = page_calls_finish(page->calls);

	for_each(site, &gathering->sites)
		site->node = nodes[site->node];
	for_each(span, &gathering->spans)
		array_push(&gathering->ticks, span->tick);
	PACK(page, "siteNode", &gathering->sites, node);
	PACK(page, "siteFunction", &gathering->sites, function);
	PACK(page, "siteCall", &gathering->sites, call);
	PACK(page, "sitePlace", &gathering->sites, place);
	PACK(page, "siteColumn", &gathering->sites, column);
	PACK(page, "siteDoubt", &gathering->sites, doubt);
	PACK(page, "siteRawInstruction", &gathering->sites, raw_instruction);
	PACK(page, "trackColumn", &gathering->tracks, column);
	PACK(page, "trackIdle", &gathering->tracks, is_idle);
	PACK(page, "tickSlice", &gathering->ticks, slice);
	PACK(page, "tickSite", &gathering->ticks, site);
	PACK(page, "tickTrack", &gathering->ticks, track);
	PACK(page, "tickCount", &gathering->ticks, count);
	PACK(page, "tickWeight", &gathering->ticks, weight);
	PACK(page, "spanStart", &gathering->spans, start);
	json_object_set_new(page->data, "showsIdle", json_boolean(filter->idle || filter->threads));
	json_object_set_new(page->data, "until", json_integer(MIN(filter->to, INT64_MAX)));
	json_object_update_new(page->data, json_pack("{so si sI sI}", "columns",
						     columns_of(gathering), "slices", page->slices,
						     "sliceTime", (json_int_t)page->slice, "start",
						     (json_int_t)page->start));
}

static void find_end(void *end, const struct hit *hit)
{
	*(uint64_t *)end = MAX(*(uint64_t *)end, hit->sample.time);
}

/* Down to one significant digit, so that the ends of a range are short enough to type. */
static uint64_t rounded_down(uint64_t time)
{
	uint64_t unit = 1;

	while (time / unit >= 10)
		unit *= 10;
	return MAX(time / unit, 1) * unit;
}

/* The timeline leaves out what has rolled off, and what --time has. */
static void divide_time(struct page *page)
{
	const struct profile *profile = page->request->profile;
	uint64_t start = UINT64_MAX, end = 0;

	for_each(run, &profile->runs) {
		uint64_t duration = run->recording->info.duration;

		/* A killed collector never wrote it. */
		if (!duration)
			run_visit(run, &(struct filter){ .raw = true }, GRAIN_TIMED, find_end,
				  &duration, NULL);
		start = MIN(start, run->recording->info.rolled_off);
		end = MAX(end, duration);
	}
	end = MIN(end, profile->filter->to ?: end);
	page->start = MIN(MAX(start, profile->filter->from), end);
	page->slice = rounded_down((end - page->start) / FEWEST_SLICES);
	page->slices = (MAX(end - page->start, 1) - 1) / page->slice + 1;
}

bool page_samples_gather(struct page *page, GError **error)
{
	struct gathering gathering = { .page = page };
	struct stack_options options = { .find_own = true,
					 .by_recording = true,
					 .across_builds = page->identities,
					 .visit = add_hit,
					 .context = &gathering,
					 .timed = true };

	divide_time(page);

	bool read = stacks_init(&page->stacks, page->request->profile, &options, error);

	if (read && gathering.ticks.count + gathering.spans.count > MOST_TICKS)
		read = fail(
			error,
			"a page holds at most %s samples; choose fewer with --time, --process or --event",
			text_count(MOST_TICKS).text);
	if (read)
		add_tables(&gathering);
	table_free(&gathering.sites);
	table_free(&gathering.tracks);
	array_free(&gathering.ticks);
	array_free(&gathering.spans);
	array_free(&gathering.event_types);
	return read;
}
