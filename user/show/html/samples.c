#include "base/clock.h"
#include "base/text.h"
#include "profile/filter.h"
#include "profile/stacks.h"
#include "show/html/parts.h"
#include "show/text/format.h"
#include "store/facts.h"

enum { SLICES = 2000, MOST_TICKS = 30000000 };

/* Samples that differ only in when and on which thread they fell. */
struct site {
	uint32_t leaf, raw_location; /* the key */
	uint32_t spot, raw_spot, node, frame, column;
};

struct last_site {
	uint32_t leaf_plus_one, site;
};

struct track {
	uint32_t recording, thread, cpu, mark;
};

struct tick {
	uint32_t slice, site, track, count;
	float weight;
};

struct node {
	uint32_t caller, routine, inlined;
};

struct gathering {
	const struct page_request *request;
	const struct page_code *code;
	struct stacks stacks;
	uint64_t start, slice; /* of the timeline, in nanoseconds */
	TABLE(struct site) sites;
	ARRAY(struct last_site) last_sites; /* for each point of the present recording */
	TABLE(struct track) tracks;
	ARRAY(struct tick) ticks;
};

static void add_tick(struct gathering *gathering, struct tick tick)
{
	if (gathering->ticks.count <= MOST_TICKS)
		array_push(&gathering->ticks, tick);
}

/* A wait is spread over the slices that it spans, so that any range gets its own part of it. */
static void add_ticks(struct gathering *gathering, struct tick tick, const struct hit *hit,
		      enum event_kind kind)
{
	bool lasts = hit->state && kind != KIND_SAMPLED;
	uint64_t time = hit->sample.time - MIN(hit->sample.time, gathering->start),
		 left = hit->sample.weight;

	do {
		tick.slice = MIN(time / gathering->slice, SLICES - 1);

		uint64_t part = lasts && tick.slice < SLICES - 1
					? MIN(left, gathering->slice - time % gathering->slice)
					: left;

		tick.weight = part;
		add_tick(gathering, tick);
		tick.count = 0;
		time += part;
		left -= part;
	} while (left);
}

static uint32_t find_site(struct gathering *gathering, const struct recording *recording,
			  const struct hit *hit, uint32_t leaf)
{
	const uint32_t *spots = gathering->code->spots[gathering->stacks.recording_count];
	uint32_t raw = recording->points.items[hit->sample.point].location;
	struct site site = { leaf, raw, spots[hit->location], spots[raw],
			     .column = gathering->stacks.leaves.items[leaf].column };

	return table_intern_key(&gathering->sites, &site, offsetof(struct site, spot));
}

static void add_hit(void *context, const struct recording *recording, const struct hit *hit,
		    uint32_t leaf)
{
	struct gathering *gathering = context;
	const struct stacks *stacks = &gathering->stacks;
	struct last_site *last = &gathering->last_sites.items[hit->sample.point];
	struct track track = { stacks->recording_count, hit->sample.thread, hit->sample.cpu,
			       hit->sample.mark };

	if (last->leaf_plus_one != leaf + 1)
		*last = (struct last_site){ leaf + 1, find_site(gathering, recording, hit, leaf) };

	struct tick tick = { .site = last->site,
			     .track = table_intern(&gathering->tracks, track),
			     .count = MIN(hit->sample.count, UINT32_MAX) };

	add_ticks(gathering, tick, hit,
		  stacks->columns.items[stacks->leaves.items[leaf].column].kind);
}

/* Versions are different files, so there a function is known by its name alone. */
static uint32_t *add_routines(json_t *data, const struct gathering *gathering)
{
	const struct page_request *request = gathering->request;
	const struct stacks *stacks = &gathering->stacks;
	bool by_name = request->versions[request->recording_count - 1];
	uint32_t *merged = g_new(uint32_t, stacks->routines.count);
	TABLE(struct routine) distinct = { 0 };
	json_t *routines = json_array();

	for_each(routine, &stacks->routines) {
		struct routine key =
			by_name && routine->name ? (struct routine){ routine->name } : *routine;
		uint32_t row = merged[routine - stacks->routines.items] =
			table_intern(&distinct, key);

		if (row == json_array_size(routines))
			json_array_append_new(
				routines,
				json_pack("[oo]",
					  json_text(stacks_text(stacks, routine->name) ?: ""),
					  json_text(stacks_text(stacks, routine->module) ?: "")));
	}
	json_object_set_new(data, "routines", routines);
	table_free(&distinct);
	return merged;
}

static void add_nodes(json_t *data, json_t *packed, struct gathering *gathering)
{
	const struct stacks *stacks = &gathering->stacks;
	g_autofree uint32_t *routines = add_routines(data, gathering);
	g_autofree uint32_t *merged = g_new0(uint32_t, stacks->nodes.count);
	TABLE(struct node) nodes = { 0 };

	array_resize(&nodes, 1);
	for (uint32_t row = 1; row < stacks->nodes.count; row++) {
		const struct stack_frame *frame = stacks_frame(stacks, row);
		struct node node = { merged[stacks->nodes.items[row].caller],
				     routines[frame->routine], frame->inlined };

		merged[row] = table_intern(&nodes, node);
	}
	for_each(site, &gathering->sites)
		site->node = merged[stacks->leaves.items[site->leaf].node];
	json_object_set_new(packed, "nodeCaller", PACK(&nodes, caller));
	json_object_set_new(packed, "nodeRoutine", PACK(&nodes, routine));
	json_object_set_new(packed, "nodeInlined", PACK(&nodes, inlined));
	table_free(&nodes);
}

static void add_lines(json_t *data, json_t *packed, struct gathering *gathering)
{
	const struct stacks *stacks = &gathering->stacks;
	TABLE(struct stack_frame) lines = { 0 };
	TABLE(uint32_t) files = { 0 };
	json_t *paths = json_array();

	for_each(site, &gathering->sites) {
		const struct stack_frame *frame =
			stacks_frame(stacks, stacks->leaves.items[site->leaf].node);
		struct stack_frame line = { .file = table_intern(&files, frame->file),
					    .line = frame->line };

		site->frame = table_intern(&lines, line);
	}
	for_each(file, &files)
		json_array_append_new(paths, json_text(stacks_text(stacks, *file) ?: ""));
	json_object_set_new(data, "paths", paths);
	json_object_set_new(packed, "lineFile", PACK(&lines, file));
	json_object_set_new(packed, "lineNumber", PACK(&lines, line));
	table_free(&lines);
	table_free(&files);
}

static json_t *tracks_of(const struct gathering *gathering)
{
	json_t *tracks = json_array();
	g_autofree uint32_t *names = NULL;
	uint32_t named = 0;

	for_each(track, &gathering->tracks) {
		const struct recording *recording =
			gathering->request->recordings[track->recording];
		const struct thread *thread = &recording->threads.items[track->thread];
		const struct process *process = &recording->processes.items[thread->process];

		if (!names || track->recording != named) {
			g_free(names);
			names = thread_names(recording);
			named = track->recording;
		}
		json_array_append_new(
			tracks,
			json_pack("{so so sI so so}", "process",
				  json_text(recording_text(recording, process->name)), "thread",
				  json_text(recording_text(recording, names[track->thread])), "tid",
				  (json_int_t)thread->tid, "cpu",
				  hits_have_cpus(recording) ? json_integer(track->cpu)
							    : json_null(),
				  "mark", json_text(recording_text(recording, track->mark))));
	}
	return tracks;
}

static json_t *columns_of(const struct gathering *gathering)
{
	json_t *columns = json_array();

	for_each(column, &gathering->stacks.columns) {
		json_array_append_new(
			columns,
			json_pack("{so ss sb si}", "event", json_text(column->name), "unit",
				  unit_names[column->unit], "waits",
				  column->kind == KIND_BLOCKED || column->kind == KIND_RUNNABLE,
				  "version", gathering->request->versions[column->recording]));
	}
	return columns;
}

static void add_tables(json_t *data, struct gathering *gathering)
{
	json_t *packed = json_object();

	add_nodes(data, packed, gathering);
	add_lines(data, packed, gathering);
	json_object_set_new(packed, "siteNode", PACK(&gathering->sites, node));
	json_object_set_new(packed, "siteLine", PACK(&gathering->sites, frame));
	json_object_set_new(packed, "siteColumn", PACK(&gathering->sites, column));
	json_object_set_new(packed, "siteSpot", PACK(&gathering->sites, spot));
	json_object_set_new(packed, "siteRawSpot", PACK(&gathering->sites, raw_spot));
	json_object_set_new(packed, "tickSlice", PACK(&gathering->ticks, slice));
	json_object_set_new(packed, "tickSite", PACK(&gathering->ticks, site));
	json_object_set_new(packed, "tickTrack", PACK(&gathering->ticks, track));
	json_object_set_new(packed, "tickCount", PACK(&gathering->ticks, count));
	json_object_set_new(packed, "tickWeight", PACK(&gathering->ticks, weight));
	json_object_update_new(data, json_pack("{so so so si sI sI}", "packed", packed, "tracks",
					       tracks_of(gathering), "columns",
					       columns_of(gathering), "slices", SLICES, "sliceTime",
					       (json_int_t)gathering->slice, "start",
					       (json_int_t)gathering->start));
}

static void find_end(void *end, const struct sample *samples, size_t count)
{
	for (size_t i = 0; i < count; i++)
		*(uint64_t *)end = MAX(*(uint64_t *)end, samples[i].time);
}

/* The timeline leaves out what has rolled off, and what --time has. */
static void divide_time(struct gathering *gathering)
{
	const struct page_request *request = gathering->request;
	uint64_t start = UINT64_MAX, end = 0;

	for (unsigned n = 0; n < request->recording_count; n++) {
		uint64_t duration = fact_number(request->recordings[n], "duration");

		/* A killed collector never wrote it. */
		if (!duration)
			recording_scan(request->recordings[n], find_end, &duration, NULL);
		start = MIN(start, fact_number(request->recordings[n], "rolled_off"));
		end = MAX(end, duration);
	}
	end = MIN(end, request->filter->to ?: end);
	gathering->start = MIN(MAX(start, request->filter->from), end);
	gathering->slice = (end - gathering->start) / SLICES + 1;
}

bool page_samples_gather(json_t *data, const struct page_request *request,
			 const struct page_code *code, GError **error)
{
	struct gathering gathering = { request, code };
	bool read = true;

	divide_time(&gathering);
	stacks_init(&gathering.stacks, &(struct stack_options){ .by_recording = true,
								.timed = true,
								.visit = add_hit,
								.context = &gathering });
	for (unsigned n = 0; read && n < request->recording_count; n++) {
		array_resize(&gathering.last_sites, request->recordings[n]->points.count);
		read = stacks_add(&gathering.stacks, request->recordings[n], request->filter,
				  error);
		array_free(&gathering.last_sites);
	}
	if (read && gathering.ticks.count > MOST_TICKS)
		read = fail(
			error,
			"a page holds at most %s samples; choose fewer with --time, --process or --event",
			text_count(MOST_TICKS).text);
	if (read)
		add_tables(data, &gathering);
	stacks_free(&gathering.stacks);
	table_free(&gathering.sites);
	table_free(&gathering.tracks);
	array_free(&gathering.ticks);
	return read;
}
