#include <libdeflate.h>

#include "base/text.h"
#include "profile/keys.h"
#include "profile/stacks.h"
#include "show/html/parts.h"
#include "show/text/format.h"

enum { SLICES = 2000, MOST_TICKS = 30000000 };

/* Samples that differ only in when and on which thread they fell. */
struct site {
	uint32_t leaf, raw_location; /* the key */
	uint32_t instruction, raw_instruction, node, frame, column;
};

struct track {
	uint32_t recording, thread, cpu, mark;
};

struct tick {
	uint32_t slice, site, track, count;
	float weight;
};

struct node {
	uint32_t caller, function, inlined;
};

struct gathering {
	const struct page_request *request;
	const struct page_code *code;
	struct stacks stacks;
	uint64_t start, slice; /* of the timeline, in nanoseconds */
	TABLE(struct site) sites;

	TABLE(struct track) tracks;
	ARRAY(struct tick) ticks;
};

/* One 32-bit field of some rows: its bytes by significance, deflated, in base64. */
static json_t *page_pack(const void *first, size_t count, size_t stride)
{
	enum { WIDTH = sizeof(uint32_t), QUICKEST = 1 };
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(QUICKEST);
	size_t room = libdeflate_zlib_compress_bound(compressor, WIDTH * count);
	g_autofree uint8_t *planes = g_malloc(WIDTH * count + 1), *packed = g_malloc(room);

	for (size_t i = 0; i < count; i++)
		for (size_t byte = 0; byte < WIDTH; byte++)
			planes[byte * count + i] = ((const uint8_t *)first)[i * stride + byte];

	size_t size = libdeflate_zlib_compress(compressor, planes, WIDTH * count, packed, room);
	g_autofree char *text = g_base64_encode(packed, size);

	libdeflate_free_compressor(compressor);
	return json_string_nocheck(text);
}

#define PACK(array, field)                                                        \
	page_pack((array)->count ? &(array)->items->field : NULL, (array)->count, \
		  sizeof(*(array)->items))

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
		if (gathering->ticks.count <= MOST_TICKS)
			array_push(&gathering->ticks, tick);
		tick.count = 0;
		time += part;
		left -= part;
	} while (left);
}

static void add_hit(void *context, const struct run *run, const struct hit *hit, uint32_t leaf)
{
	struct gathering *gathering = context;
	const uint32_t *instructions = gathering->code->instructions[run->number];
	uint32_t raw = run->recording->points.items[hit->sample.point].location;
	struct site site = { .leaf = leaf,
			     .raw_location = raw,
			     .instruction = instructions[hit->location],
			     .raw_instruction = instructions[raw],
			     .column = gathering->stacks.leaves.items[leaf].column };
	struct track track = { .recording = run->number,
			       .thread = hit->sample.thread,
			       .cpu = hit->sample.cpu,
			       .mark = hit->sample.mark };
	struct tick tick = { .site = table_intern_key(&gathering->sites, &site,
						      offsetof(struct site, instruction)),
			     .track = table_intern(&gathering->tracks, track),
			     .count = MIN(hit->sample.count, UINT32_MAX) };

	add_ticks(gathering, tick, hit, gathering->stacks.columns.items[site.column].kind);
}

static json_t *functions_of(const struct stacks *stacks)
{
	json_t *functions = json_array();

	for_each(function, &stacks->functions)
		json_array_append_new(
			functions,
			json_pack("[oo]", json_text(stacks_text(stacks, function->name) ?: ""),
				  json_text(stacks_text(stacks, function->module) ?: "")));
	return functions;
}

static void add_nodes(json_t *data, json_t *packed, struct gathering *gathering)
{
	const struct stacks *stacks = &gathering->stacks;

	g_autofree uint32_t *merged = g_new0(uint32_t, stacks->nodes.count);
	TABLE(struct node) nodes = { 0 };

	array_resize(&nodes, 1);
	for (uint32_t row = 1; row < stacks->nodes.count; row++) {
		const struct stack_frame *frame = stacks_frame(stacks, row);
		struct node node = { .caller = merged[stacks->nodes.items[row].caller],
				     .function = frame->function,
				     .inlined = frame->inlined };

		merged[row] = table_intern_child(&nodes, &node, sizeof(node), node.caller);
	}
	for_each(site, &gathering->sites)
		site->node = merged[stacks->leaves.items[site->leaf].node];
	json_object_set_new(data, "functions", functions_of(stacks));
	json_object_set_new(packed, "nodeCaller", PACK(&nodes, caller));
	json_object_set_new(packed, "nodeFunction", PACK(&nodes, function));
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

/* The viewer's keys: those that a site decides, or else those that a track does. */
static unsigned viewer_keys(bool of_sites, enum key keys[KEY_COUNT])
{
	unsigned count = 0;

	for (enum key key = 0; key < KEY_COUNT; key++)
		if (key_table[key].in_viewer && key_table[key].from_point == of_sites)
			keys[count++] = key;
	return count;
}

static json_t *key_names_of(bool of_sites)
{
	enum key keys[KEY_COUNT];
	json_t *names = json_array();

	for (unsigned n = 0, count = viewer_keys(of_sites, keys); n < count; n++)
		json_array_append_new(names, json_string(key_table[keys[n]].name));
	return names;
}

/* Each track has the fields that a report by its keys has. */
static json_t *tracks_of(const struct gathering *gathering)
{
	enum key keys[KEY_COUNT];
	const struct report_fields fields = keys_fields(keys, viewer_keys(false, keys));
	json_t *tracks = json_array();
	struct dictionary dictionary;

	dictionary_init(&dictionary);
	for_each(run, &gathering->request->profile->runs) {
		struct key_reader *reader = key_reader_new(run, &dictionary);

		for_each(track, &gathering->tracks) {
			if (track->recording != run->number)
				continue;

			struct hit hit = { .sample = { .thread = track->thread,
						       .cpu = track->cpu,
						       .mark = track->mark } };
			json_t *object = json_object();

			for_each(field, &fields) {
				uint32_t row = key_reader_value(reader, keys[field->key], &hit);
				const struct value *value = &dictionary.values.items[row];

				json_object_set_new(
					object, field->name,
					field->form != FORM_NUMBER
						? json_text(pool_text(&dictionary.strings,
								      value->text))
					: value->known & VALUE_HAS_NUMBER
						? json_integer(value->number)
						: json_null());
			}
			json_array_append_new(tracks, object);
		}
		key_reader_free(reader);
	}
	dictionary_free(&dictionary);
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
	json_object_set_new(data, "siteKeys", key_names_of(true));
	json_object_set_new(data, "trackKeys", key_names_of(false));
	json_object_set_new(packed, "siteNode", PACK(&gathering->sites, node));
	json_object_set_new(packed, "siteLine", PACK(&gathering->sites, frame));
	json_object_set_new(packed, "siteColumn", PACK(&gathering->sites, column));
	json_object_set_new(packed, "siteInstruction", PACK(&gathering->sites, instruction));
	json_object_set_new(packed, "siteRawInstruction", PACK(&gathering->sites, raw_instruction));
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

static void find_end(void *end, const struct hit *hit)
{
	*(uint64_t *)end = MAX(*(uint64_t *)end, hit->sample.time);
}

/* The timeline leaves out what has rolled off, and what --time has. */
static void divide_time(struct gathering *gathering)
{
	const struct page_request *request = gathering->request;
	uint64_t start = UINT64_MAX, end = 0;

	for_each(run, &request->profile->runs) {
		uint64_t duration = run->recording->info.duration;

		/* A killed collector never wrote it. */
		if (!duration)
			run_visit(run, &(struct filter){ .raw = true }, GRAIN_TIMED, find_end,
				  &duration, NULL);
		start = MIN(start, run->recording->info.rolled_off);
		end = MAX(end, duration);
	}
	end = MIN(end, request->profile->filter->to ?: end);
	gathering->start = MIN(MAX(start, request->profile->filter->from), end);
	gathering->slice = (end - gathering->start) / SLICES + 1;
}

bool page_samples_gather(json_t *data, const struct page_request *request,
			 const struct page_code *code, GError **error)
{
	struct gathering gathering = { .request = request, .code = code };
	struct identities identities = { 0 };
	bool has_builds = request->versions[request->profile->runs.count - 1];
	struct stack_options options = { .by_recording = true,
					 .across_builds = has_builds ? &identities : NULL,
					 .visit = add_hit,
					 .context = &gathering,
					 .timed = true };

	divide_time(&gathering);

	bool read = (!has_builds || identities_init(&identities, request->profile, error)) &&
		    stacks_init(&gathering.stacks, request->profile, &options, error);

	if (has_builds)
		identities_free(&identities);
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
