/* Protobuf messages merge when concatenated, so the profile is written an item at a time. */
#include <unistd.h>
#include <zlib.h>

#include "base/clock.h"
#include "pprof.pb-c.h"
#include "resolve/image.h"
#include "base/text.h"
#include "show/export/export.h"
#include "store/facts.h"

enum { LABEL_HOST, LABEL_PROCESS, LABEL_THREAD, LABEL_MARK, LABELS };

struct labelled {
	uint32_t leaf, labels[LABELS], unused;
	struct total total;
};

/* A frame with those that it is inlined into. */
struct chain {
	uint32_t frame, inlined_into;
};

struct function_in_file {
	uint32_t routine, file;
};

struct profile {
	struct stacks stacks;
	struct pool strings;
	TABLE(struct labelled) samples;
	TABLE(struct chain) chains;
	TABLE(struct function_in_file) functions;
	ARRAY(uint8_t) packed;
	gzFile out;

	const struct recording *recording; /* the last hit's, like the next three */
	uint32_t thread, mark;
	struct labelled last;
};

static uint32_t text_of(struct profile *profile, const char *text)
{
	g_autofree char *safe = text_printable(text ?: "");

	return pool_intern(&profile->strings, safe);
}

static void emit(struct profile *profile, Pprof__Profile part)
{
	part.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor);
	array_reserve(&profile->packed, pprof__profile__get_packed_size(&part) + 1);
	gzwrite(profile->out, profile->packed.items,
		pprof__profile__pack(&part, profile->packed.items));
}

static void add_hit(void *context, const struct recording *recording, const struct hit *hit,
		    uint32_t leaf)
{
	struct profile *profile = context;
	uint32_t *labels = profile->last.labels;

	if (recording != profile->recording || hit->sample.thread != profile->thread ||
	    hit->sample.mark != profile->mark) {
		const struct thread *thread = &recording->threads.items[hit->sample.thread];

		labels[LABEL_HOST] = text_of(profile, fact_text(recording, "host"));
		labels[LABEL_PROCESS] = text_of(
			profile, recording_text(recording,
						recording->processes.items[thread->process].name));
		labels[LABEL_THREAD] = text_of(profile, recording_text(recording, thread->name));
		labels[LABEL_MARK] = text_of(profile, recording_text(recording, hit->sample.mark));
		profile->recording = recording;
		profile->thread = hit->sample.thread;
		profile->mark = hit->sample.mark;
	}
	profile->last.leaf = leaf;

	uint32_t row = table_intern_key(&profile->samples, &profile->last,
					offsetof(struct labelled, total));

	total_add(&profile->samples.items[row].total,
		  (struct total){ hit->sample.count, hit->sample.weight });
}

static void emit_event_type(struct profile *profile, const char *name, const char *unit)
{
	Pprof__EventType event_type = PPROF__EVENT_TYPE__INIT;

	event_type.name = text_of(profile, name);
	event_type.unit = text_of(profile, unit);
	emit(profile, (Pprof__Profile){ .n_event_types = 1,
					.event_types = (Pprof__EventType *[]){ &event_type } });
}

static void emit_heading(struct profile *profile, const struct recording *first)
{
	static const char *const units[] = {
		[UNIT_EVENTS] = "count", [UNIT_NANOSECONDS] = "nanoseconds", [UNIT_BYTES] = "bytes"
	};
	g_autoptr(GDateTime) began = g_date_time_new_from_iso8601(fact_text(first, "date"), NULL);
	const struct stacks *stacks = &profile->stacks;

	emit_event_type(profile, "samples", "count");
	for_each(column, &stacks->columns)
		emit_event_type(profile, column->name, units[column->unit]);
	emit(profile, (Pprof__Profile){ .began = began ? g_date_time_to_unix(began) * SECOND : 0,
					.duration = fact_number(first, "duration"),
					.default_event_type = text_of(
						profile, stacks->columns.count
								 ? stacks->columns.items[0].name
								 : NULL) });
}

/* A chain for each node, and the node below which its real function was called. */
struct placed_node {
	uint32_t chain, caller;
};

static struct placed_node *place_nodes(struct profile *profile)
{
	const struct stacks *stacks = &profile->stacks;
	struct placed_node *placed = g_new0(struct placed_node, stacks->nodes.count);

	for (uint32_t node = 1; node < stacks->nodes.count; node++) {
		uint32_t caller = stacks->nodes.items[node].caller;
		bool inlined = stacks_frame(stacks, node)->inlined;
		struct chain chain = { stacks->nodes.items[node].frame,
				       inlined ? placed[caller].chain : 0 };

		placed[node] = (struct placed_node){ table_intern(&profile->chains, chain),
						     inlined ? placed[caller].caller : caller };
	}
	return placed;
}

static void emit_samples(struct profile *profile)
{
	static const char *const keys[LABELS] = { "host", "process", "thread", "mark" };
	const struct stacks *stacks = &profile->stacks;
	g_autofree struct placed_node *placed = place_nodes(profile);
	g_autofree int64_t *values = g_new0(int64_t, 1 + stacks->columns.count);
	Pprof__Label labels[LABELS], *present[LABELS];
	ARRAY(uint64_t) locations = { 0 };

	for (int i = 0; i < LABELS; i++) {
		pprof__label__init(&labels[i]);
		labels[i].key = text_of(profile, keys[i]);
	}
	for_each(labelled, &profile->samples) {
		const struct stack_leaf *leaf = &stacks->leaves.items[labelled->leaf];
		Pprof__Sample sample = PPROF__SAMPLE__INIT;

		locations.count = 0;
		for (uint32_t node = leaf->node; node; node = placed[node].caller)
			array_push(&locations, placed[node].chain);
		for (int i = 0; i < LABELS; i++)
			if ((labels[i].text = labelled->labels[i]))
				present[sample.n_labels++] = &labels[i];
		values[0] = !leaf->column || stacks->columns.items[0].kind == KIND_SAMPLED
				    ? labelled->total.count
				    : 0;
		values[1 + leaf->column] = labelled->total.weight;
		sample.labels = present;
		sample.n_locations = locations.count;
		sample.locations = locations.items;
		sample.n_values = 1 + stacks->columns.count;
		sample.values = values;
		emit(profile,
		     (Pprof__Profile){ .n_samples = 1, .samples = (Pprof__Sample *[]){ &sample } });
		values[1 + leaf->column] = 0;
	}
	array_free(&locations);
}

static void emit_module(struct profile *profile, uint32_t path)
{
	Pprof__Module module = PPROF__MODULE__INIT;

	module.id = path;
	module.path = text_of(profile, stacks_text(&profile->stacks, path));
	module.has_functions = module.has_files = module.has_lines = module.has_inlined_frames =
		true;
	emit(profile,
	     (Pprof__Profile){ .n_modules = 1, .modules = (Pprof__Module *[]){ &module } });
}

static void emit_locations(struct profile *profile)
{
	const struct stacks *stacks = &profile->stacks;
	g_autofree bool *modules = g_new0(bool, stacks->strings.texts.count);
	Pprof__Line lines[MOST_INLINE_DEPTH], *pointers[MOST_INLINE_DEPTH];

	for (uint32_t row = 1; row < profile->chains.count; row++) {
		Pprof__Location location = PPROF__LOCATION__INIT;

		for (uint32_t at = row; at && location.n_lines < MOST_INLINE_DEPTH;
		     at = profile->chains.items[at].inlined_into) {
			const struct stack_frame *frame =
				&stacks->frames.items[profile->chains.items[at].frame];
			Pprof__Line *line = pointers[location.n_lines] = &lines[location.n_lines];

			pprof__line__init(line);
			line->function = 1 + table_intern(&profile->functions,
							  (struct function_in_file){ frame->routine,
										     frame->file });
			line->line = frame->line;
			location.module = stacks->routines.items[frame->routine].module;
			location.n_lines++;
		}
		if (location.module && !modules[location.module])
			emit_module(profile, location.module);
		modules[location.module] = true;
		location.id = row;
		location.lines = pointers;
		emit(profile, (Pprof__Profile){ .n_locations = 1,
						.locations = (Pprof__Location *[]){ &location } });
	}
}

static void emit_names(struct profile *profile)
{
	const struct stacks *stacks = &profile->stacks;
	g_autoptr(GPtrArray) names = export_routine_names(stacks);

	for_each(known, &profile->functions) {
		Pprof__Function function = PPROF__FUNCTION__INIT;

		function.id = 1 + (known - profile->functions.items);
		function.name = text_of(profile, names->pdata[known->routine]);
		function.file = text_of(profile, stacks_text(stacks, known->file));
		function.first_line = known->file ? stacks->routines.items[known->routine].line : 0;
		emit(profile, (Pprof__Profile){ .n_functions = 1,
						.functions = (Pprof__Function *[]){ &function } });
	}
	for_each(text, &profile->strings.texts)
		emit(profile, (Pprof__Profile){ .n_strings = 1,
						.strings = &(ProtobufCBinaryData){
							strlen(*text), (uint8_t *)*text } });
}

static bool write_profile(struct profile *profile, const struct recording *first, FILE *out,
			  GError **error)
{
	profile->out = gzdopen(dup(fileno(out)), "wb1");
	if (!profile->out)
		return fail_errno(error, "cannot write the profile");
	emit_heading(profile, first);
	emit_samples(profile);
	emit_locations(profile);
	emit_names(profile);
	return gzclose(profile->out) == Z_OK || fail_errno(error, "cannot write the profile");
}

bool export_pprof(const struct export_request *request, FILE *out, GError **error)
{
	struct profile profile = { 0 };

	pool_init(&profile.strings);
	array_resize(&profile.chains, 1);

	bool written = export_stacks(request, &profile.stacks, false, add_hit, &profile, error) &&
		       write_profile(&profile, request->recordings[0], out, error);

	stacks_free(&profile.stacks);
	pool_free(&profile.strings);
	table_free(&profile.samples);
	table_free(&profile.chains);
	table_free(&profile.functions);
	array_free(&profile.packed);
	return written;
}
