/* The Firefox Profiler's processed format, which unlike its raw one has weights and inlining. */
#include "base/clock.h"
#include "base/sort.h"
#include "show/export/export.h"

enum { FORMAT_VERSION = 46, CATEGORY_USER = 0, CATEGORY_KERNEL = 1, MOST_UNWRITTEN = 1 << 16 };

struct tick {
	uint64_t time, weight;
	uint32_t leaf;
};

/* One thread's samples of one event. */
struct track {
	const struct recording *recording;
	uint32_t process, tid, column, thread;
	ARRAY(struct tick) ticks;
};

struct tracks {
	struct stacks stacks;
	TABLE(struct track) rows;
	GPtrArray *names;
	uint32_t *stack_plus_one; /* for each node, its row in the present track, or 0 */
	FILE *file;
};

/* Each track has tables of its own. The ids are those of `stacks`. */
struct own_frame {
	uint32_t frame, depth;
};

struct tables {
	ARRAY(uint32_t) nodes;
	TABLE(struct own_frame) frames;
	TABLE(uint32_t) functions;
	struct pool strings;
};

static void add_hit(void *context, const struct run *run, const struct hit *hit, uint32_t leaf_row)
{
	const struct recording *recording = run->recording;
	struct tracks *tracks = context;
	const struct stack_leaf *leaf = &tracks->stacks.leaves.items[leaf_row];
	const struct thread *thread = &recording->threads.items[hit->sample.thread];
	struct track key = { .recording = recording,
			     .process = thread->process,
			     .tid = thread->tid,
			     .column = leaf->column };

	if (leaf->column && tracks->stacks.columns.items[0].kind != KIND_SAMPLED)
		return;

	uint32_t row = table_intern_key(&tracks->rows, &key, offsetof(struct track, thread));
	struct track *track = &tracks->rows.items[row];

	track->thread = MAX(track->thread, hit->sample.thread);
	array_push(&track->ticks, (struct tick){ hit->sample.time, hit->sample.weight, leaf_row });
}

static uint32_t own_stack_of(struct tables *tables, const struct tracks *tracks, uint32_t leaf)
{
	const struct stack_node *nodes = tracks->stacks.nodes.items;
	uint32_t innermost = tracks->stacks.leaves.items[leaf].node, added = 0;

	for (uint32_t node = innermost; node && !tracks->stack_plus_one[node];
	     node = nodes[node].caller)
		added++;
	array_resize(&tables->nodes, tables->nodes.count + added);
	for (uint32_t node = innermost, row = tables->nodes.count; added--;
	     node = nodes[node].caller) {
		tracks->stack_plus_one[node] = row;
		tables->nodes.items[--row] = node;
	}
	return tracks->stack_plus_one[innermost] - 1;
}

static uint32_t own_frame_of(struct tables *tables, const struct stacks *stacks, uint32_t node)
{
	struct own_frame frame = { .frame = stacks->nodes.items[node].frame };

	while (stacks_frame(stacks, node)->inlined && (node = stacks->nodes.items[node].caller))
		frame.depth++;
	return table_intern(&tables->frames, frame);
}

/* Appends `,"name":[...]`, with `write` run for each i. A long one goes out to `tracks` in parts.
 */
#define COLUMN(out, name, count, write)                          \
	do {                                                     \
		g_string_append(out, ",\"" name "\":[");         \
		for (uint32_t i = 0; i < (count); i++) {         \
			if (i)                                   \
				g_string_append_c(out, ',');     \
			write;                                   \
			if ((out)->len > MOST_UNWRITTEN)         \
				format_flush(out, tracks->file); \
		}                                                \
		g_string_append_c(out, ']');                     \
	} while (0)

static void put_optional(GString *out, bool present, uint64_t number)
{
	if (present)
		put_number(out, number, 1);
	else
		g_string_append(out, "null");
}

static void put_milliseconds(GString *out, uint64_t ns)
{
	put_number(out, ns / MILLISECOND, 1);
	put_number(g_string_append_c(out, '.'), ns % MILLISECOND / MICROSECOND, 3);
}

static void put_samples(GString *out, struct tables *tables, const struct tracks *tracks,
			const struct track *track)
{
	enum event_unit unit = tracks->stacks.columns.items[track->column].unit;
	const struct tick *ticks = track->ticks.items;
	uint32_t count = track->ticks.count;

	g_string_append_printf(out, "\"samples\":{\"length\":%u,\"weightType\":\"%s\"", count,
			       unit == UNIT_NANOSECONDS ? "tracing-ms"
			       : unit == UNIT_BYTES	? "bytes"
							: "samples");
	COLUMN(out, "stack", count,
	       put_number(out, own_stack_of(tables, tracks, ticks[i].leaf), 1));
	COLUMN(out, "time", count, put_milliseconds(out, ticks[i].time));
	COLUMN(out, "weight", count,
	       unit == UNIT_NANOSECONDS ? put_milliseconds(out, ticks[i].weight)
					: put_number(out, ticks[i].weight, 1));
}

static unsigned category_of(const struct stacks *stacks, uint32_t frame)
{
	const struct function_id *function =
		&stacks->functions.items[stacks->frames.items[frame].function];

	return g_strcmp0(stacks_text(stacks, function->module), "[kernel]") ? CATEGORY_USER
									    : CATEGORY_KERNEL;
}

static void put_stacks(GString *out, struct tables *tables, const struct tracks *tracks)
{
	const struct stacks *stacks = &tracks->stacks;
	const struct stack_node *nodes = stacks->nodes.items;
	const uint32_t *rows = tables->nodes.items;
	uint32_t count = tables->nodes.count;

	g_string_append_printf(out, "},\"stackTable\":{\"length\":%u", count);
	COLUMN(out, "prefix", count,
	       put_optional(out, nodes[rows[i]].caller,
			    tracks->stack_plus_one[nodes[rows[i]].caller] - 1));
	COLUMN(out, "frame", count, put_number(out, own_frame_of(tables, stacks, rows[i]), 1));
	COLUMN(out, "category", count,
	       put_number(out, category_of(stacks, nodes[rows[i]].frame), 1));
	COLUMN(out, "subcategory", count, g_string_append_c(out, '0'));
}

static void put_frames(GString *out, struct tables *tables, const struct tracks *tracks)
{
	const struct stacks *stacks = &tracks->stacks;
	const struct own_frame *frames = tables->frames.items;
	const struct stack_frame *all = stacks->frames.items;
	uint32_t count = tables->frames.count;

	g_string_append_printf(out, "},\"frameTable\":{\"length\":%u", count);
	COLUMN(out, "func", count,
	       put_number(out, table_intern(&tables->functions, all[frames[i].frame].function), 1));
	COLUMN(out, "line", count,
	       put_optional(out, all[frames[i].frame].line, all[frames[i].frame].line));
	COLUMN(out, "inlineDepth", count, put_number(out, frames[i].depth, 1));
	COLUMN(out, "category", count, put_number(out, category_of(stacks, frames[i].frame), 1));
	COLUMN(out, "subcategory", count, g_string_append_c(out, '0'));
	COLUMN(out, "address", count, g_string_append(out, "-1"));
	COLUMN(out, "nativeSymbol", count, g_string_append(out, "null"));
	COLUMN(out, "innerWindowID", count, g_string_append(out, "null"));
	COLUMN(out, "implementation", count, g_string_append(out, "null"));
	COLUMN(out, "column", count, g_string_append(out, "null"));
}

static void put_functions(GString *out, struct tables *tables, const struct tracks *tracks)
{
	const struct stacks *stacks = &tracks->stacks;
	const uint32_t *rows = tables->functions.items;
	const struct function_id *all = stacks->functions.items;
	uint32_t count = tables->functions.count;

	g_string_append_printf(out, "},\"funcTable\":{\"length\":%u", count);
	COLUMN(out, "name", count,
	       put_number(out, pool_intern(&tables->strings, tracks->names->pdata[rows[i]]), 1));
	COLUMN(out, "fileName", count,
	       put_optional(out, all[rows[i]].file,
			    pool_intern(&tables->strings, stacks_text(stacks, all[rows[i]].file))));
	COLUMN(out, "lineNumber", count, put_optional(out, all[rows[i]].file, all[rows[i]].line));
	COLUMN(out, "columnNumber", count, g_string_append(out, "null"));
	COLUMN(out, "resource", count, g_string_append(out, "-1"));
	COLUMN(out, "isJS", count, g_string_append(out, "false"));
	COLUMN(out, "relevantForJS", count, g_string_append(out, "false"));
	g_string_append_c(out, '}');
	COLUMN(out, "stringArray", tables->strings.texts.count,
	       format_json_string(out, pool_text(&tables->strings, i)));
}

/* A tid must be unique in a profile, so tracks that could share one are numbered too. */
static void put_identity(GString *out, const struct tracks *tracks, const struct track *track)
{
	const struct recording *recording = track->recording;
	const struct process *process = &recording->processes.items[track->process];
	const char *thread =
		recording_text(recording, recording->threads.items[track->thread].name);
	g_autofree char *name =
		track->column ? g_strdup_printf("%s: %s", thread,
						tracks->stacks.columns.items[track->column].name)
			      : g_strdup(thread);

	format_json_string(g_string_append(out, ",\"name\":"), name);
	format_json_string(g_string_append(out, ",\"processName\":"),
			   recording_text(recording, process->name));
	g_string_append_printf(out, ",\"pid\":\"%u\",\"tid\":\"%u.%td\",\"isMainThread\":%s,",
			       process->pid, track->tid, track - tracks->rows.items,
			       track->tid == process->pid && !track->column ? "true" : "false");
	g_string_append(
		out,
		"\"processType\":\"default\",\"processStartupTime\":0,\"processShutdownTime\":null,"
		"\"registerTime\":0,\"unregisterTime\":null,\"pausedRanges\":[],"
		"\"markers\":{\"length\":0,\"category\":[],\"data\":[],\"endTime\":[],\"name\":[],\"phase\":[],\"startTime\":[]},"
		"\"resourceTable\":{\"length\":0,\"lib\":[],\"name\":[],\"host\":[],\"type\":[]},"
		"\"nativeSymbols\":{\"length\":0,\"address\":[],\"functionSize\":[],\"libIndex\":[],\"name\":[]}}");
}

static void put_track(GString *out, const struct tracks *tracks, struct track *track)
{
	struct tables tables = { 0 };

	pool_init(&tables.strings);
	put_samples(g_string_append(out, track == tracks->rows.items ? "\n{" : ",\n{"), &tables,
		    tracks, track);
	put_stacks(out, &tables, tracks);
	put_frames(out, &tables, tracks);
	put_functions(out, &tables, tracks);
	put_identity(out, tracks, track);
	for_each(node, &tables.nodes)
		tracks->stack_plus_one[*node] = 0;
	array_free(&tables.nodes);
	table_free(&tables.frames);
	table_free(&tables.functions);
	pool_free(&tables.strings);
}

static void put_heading(GString *out, const struct recording *first)
{
	g_autoptr(GDateTime) began = g_date_time_new_from_iso8601(first->info.date, NULL);
	g_autoptr(json_t) meta = json_pack(
		"{si si so sf sf si sb sb sb sb s[] s[{sssss[s]}{sssss[s]}{sssss[s]}]}", "version",
		24, "preprocessedProfileVersion", FORMAT_VERSION, "product",
		json_text(*first->info.command ? first->info.command : first->path), "interval",
		1000.0 / (first->info.frequency ?: 1000), "startTime",
		began ? 1000.0 * g_date_time_to_unix(began) : 0.0, "processType", 0, "symbolicated",
		true, "usesOnlyOneStackType", true, "doesNotUseFrameImplementation", true,
		"sourceCodeIsNotOnSearchfox", true, "markerSchema", "categories", "name", "User",
		"color", "yellow", "subcategories", "Other", "name", "Kernel", "color", "orange",
		"subcategories", "Other", "name", "Other", "color", "grey", "subcategories",
		"Other");

	format_json(g_string_append(out, "{\"meta\":"), meta);
	g_string_append(out, ",\"libs\":[],\"threads\":[");
}

bool export_firefox(const struct export_request *request, FILE *out, GError **error)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct tracks tracks = { .file = out };
	bool read = stacks_init(
		&tracks.stacks, request->profile,
		&(struct stack_options){ .timed = true, .visit = add_hit, .context = &tracks },
		error);

	for_each(track, &tracks.rows)
		array_sort_by_first(&track->ticks);
	stacks_merge(&tracks.stacks, NULL);
	tracks.stack_plus_one = g_new0(uint32_t, tracks.stacks.nodes.count);
	tracks.names = stacks_function_names(&tracks.stacks, request->short_names);
	put_heading(text, profile_recording(request->profile, 0));
	for_each(track, &tracks.rows) {
		if (read)
			put_track(text, &tracks, track);
		format_flush(text, out);
		array_free(&track->ticks);
	}
	format_flush(g_string_append(text, "]}\n"), out);
	g_ptr_array_unref(tracks.names);
	g_free(tracks.stack_plus_one);
	table_free(&tracks.rows);
	stacks_free(&tracks.stacks);
	return read;
}
