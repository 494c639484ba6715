/* Protobuf messages merge when concatenated, so the profile is written an item at a time. */
#include <libdeflate.h>

#include "base/clock.h"
#include "pprof.pb-c.h"
#include "profile/frames.h"
#include "base/text.h"
#include "show/export/export.h"

enum { LABEL_HOST, LABEL_PROCESS, LABEL_THREAD, LABEL_MARK, LABELS };

struct label_set {
	uint32_t texts[LABELS];
};

/* A frame with those that it is inlined into. */
struct chain {
	uint32_t frame, inlined_into;
};

struct function_in_file {
	uint32_t function, file;
};

struct pprof {
	struct stacks stacks;
	struct pool strings;
	TABLE(struct label_set) label_sets; /* a leaf's label is a row of these */
	TABLE(struct chain) chains;
	TABLE(struct function_in_file) functions;
	ARRAY(uint8_t) packed;

	/* The last hit's. Without them, an export of gcc and Python takes 11% more instructions. */
	const struct recording *recording;
	uint32_t thread, mark, label_set;
};

static uint32_t text_of(struct pprof *pprof, const char *text)
{
	g_autofree char *safe = text_printable(text ?: "");

	return pool_intern(&pprof->strings, safe);
}

static void emit(struct pprof *pprof, Pprof__Profile part)
{
	part.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor);
	array_reserve(&pprof->packed, pprof__profile__get_packed_size(&part) + 1);
	pprof->packed.count +=
		pprof__profile__pack(&part, pprof->packed.items + pprof->packed.count);
}

static uint32_t label_set_of(void *context, const struct run *run, const struct hit *hit)
{
	const struct recording *recording = run->recording;
	struct pprof *pprof = context;

	if (recording != pprof->recording || hit->sample.thread != pprof->thread ||
	    hit->sample.mark != pprof->mark) {
		const struct thread *thread = &recording->threads.items[hit->sample.thread];
		struct label_set set;

		set.texts[LABEL_HOST] = text_of(pprof, recording->info.host);
		set.texts[LABEL_PROCESS] = text_of(
			pprof, recording_text(recording,
					      recording->processes.items[thread->process].name));
		set.texts[LABEL_THREAD] = text_of(pprof, recording_text(recording, thread->name));
		set.texts[LABEL_MARK] = text_of(pprof, recording_text(recording, hit->sample.mark));
		pprof->label_set = table_intern(&pprof->label_sets, set);
		pprof->recording = recording;
		pprof->thread = hit->sample.thread;
		pprof->mark = hit->sample.mark;
	}
	return pprof->label_set;
}

static void emit_event_type(struct pprof *pprof, const char *name, const char *unit)
{
	Pprof__EventType event_type = PPROF__EVENT_TYPE__INIT;

	event_type.name = text_of(pprof, name);
	event_type.unit = text_of(pprof, unit);
	emit(pprof, (Pprof__Profile){ .n_event_types = 1,
				      .event_types = (Pprof__EventType *[]){ &event_type } });
}

static void emit_heading(struct pprof *pprof, const struct recording *first)
{
	static const char *const units[] = {
		[UNIT_EVENTS] = "count", [UNIT_NANOSECONDS] = "nanoseconds", [UNIT_BYTES] = "bytes"
	};
	g_autoptr(GDateTime) began = g_date_time_new_from_iso8601(first->info.date, NULL);
	const struct stacks *stacks = &pprof->stacks;

	emit_event_type(pprof, "samples", "count");
	for_each(column, &stacks->columns)
		emit_event_type(pprof, column->name, units[column->unit]);
	emit(pprof, (Pprof__Profile){ .began = began ? g_date_time_to_unix(began) * SECOND : 0,
				      .duration = first->info.duration,
				      .default_event_type =
					      text_of(pprof, stacks->columns.count
								     ? stacks->columns.items[0].name
								     : NULL) });
}

/* From here on a node's frame is a chain, and its caller that of the real function. */
static void chain_nodes(struct pprof *pprof)
{
	struct stack_node *nodes = pprof->stacks.nodes.items;

	for (uint32_t node = 1; node < pprof->stacks.nodes.count; node++) {
		struct chain chain = { .frame = nodes[node].frame };

		if (stacks_frame(&pprof->stacks, node)->inlined) {
			chain.inlined_into = nodes[nodes[node].caller].frame;
			nodes[node].caller = nodes[nodes[node].caller].caller;
		}
		nodes[node].frame = table_intern(&pprof->chains, chain);
	}
}

static void emit_samples(struct pprof *pprof)
{
	static const char *const keys[LABELS] = { "host", "process", "thread", "mark" };
	const struct stacks *stacks = &pprof->stacks;
	g_autofree int64_t *values = g_new0(int64_t, 1 + stacks->columns.count);
	Pprof__Label labels[LABELS], *present[LABELS];
	ARRAY(uint64_t) locations = { 0 };

	for (int i = 0; i < LABELS; i++) {
		pprof__label__init(&labels[i]);
		labels[i].key = text_of(pprof, keys[i]);
	}
	for_each(leaf, &stacks->leaves) {
		const struct label_set *set =
			&pprof->label_sets.items[stacks->labels.items[leaf - stacks->leaves.items]];
		Pprof__Sample sample = PPROF__SAMPLE__INIT;

		locations.count = 0;
		for (uint32_t node = leaf->node; node; node = stacks->nodes.items[node].caller)
			array_push(&locations, stacks->nodes.items[node].frame);
		for (int i = 0; i < LABELS; i++)
			if ((labels[i].text = set->texts[i]))
				present[sample.n_labels++] = &labels[i];
		values[0] = !leaf->column || stacks->columns.items[0].kind == KIND_SAMPLED
				    ? leaf->total.count
				    : 0;
		values[1 + leaf->column] = leaf->total.weight;
		sample.labels = present;
		sample.n_locations = locations.count;
		sample.locations = locations.items;
		sample.n_values = 1 + stacks->columns.count;
		sample.values = values;
		emit(pprof,
		     (Pprof__Profile){ .n_samples = 1, .samples = (Pprof__Sample *[]){ &sample } });
		values[1 + leaf->column] = 0;
	}
	array_free(&locations);
}

static void emit_module(struct pprof *pprof, uint32_t path)
{
	Pprof__Module module = PPROF__MODULE__INIT;

	module.id = path;
	module.path = text_of(pprof, stacks_text(&pprof->stacks, path));
	module.has_functions = module.has_files = module.has_lines = module.has_inlined_frames =
		true;
	emit(pprof, (Pprof__Profile){ .n_modules = 1, .modules = (Pprof__Module *[]){ &module } });
}

static void emit_locations(struct pprof *pprof)
{
	const struct stacks *stacks = &pprof->stacks;
	g_autofree bool *modules = g_new0(bool, stacks->strings.texts.count);
	Pprof__Line lines[MOST_INLINE_DEPTH], *pointers[MOST_INLINE_DEPTH];

	for (uint32_t row = 1; row < pprof->chains.count; row++) {
		Pprof__Location location = PPROF__LOCATION__INIT;

		for (uint32_t at = row; at && location.n_lines < MOST_INLINE_DEPTH;
		     at = pprof->chains.items[at].inlined_into) {
			const struct stack_frame *frame =
				&stacks->frames.items[pprof->chains.items[at].frame];
			Pprof__Line *line = pointers[location.n_lines] = &lines[location.n_lines];

			pprof__line__init(line);
			line->function = 1 + table_intern(&pprof->functions,
							  (struct function_in_file){
								  frame->function, frame->file });
			line->line = frame->line;
			location.module = stacks->functions.items[frame->function].module;
			location.n_lines++;
		}
		if (location.module && !modules[location.module])
			emit_module(pprof, location.module);
		modules[location.module] = true;
		location.id = row;
		location.lines = pointers;
		emit(pprof, (Pprof__Profile){ .n_locations = 1,
					      .locations = (Pprof__Location *[]){ &location } });
	}
}

static void emit_names(struct pprof *pprof)
{
	const struct stacks *stacks = &pprof->stacks;
	g_autoptr(GPtrArray) names = stacks_function_names(stacks, false);

	for_each(known, &pprof->functions) {
		Pprof__Function function = PPROF__FUNCTION__INIT;

		function.id = 1 + (known - pprof->functions.items);
		function.name = text_of(pprof, names->pdata[known->function]);
		function.file = text_of(pprof, stacks_text(stacks, known->file));
		function.first_line =
			known->file ? stacks->functions.items[known->function].line : 0;
		emit(pprof, (Pprof__Profile){ .n_functions = 1,
					      .functions = (Pprof__Function *[]){ &function } });
	}
	for_each(text, &pprof->strings.texts)
		emit(pprof, (Pprof__Profile){ .n_strings = 1,
					      .strings = &(ProtobufCBinaryData){
						      strlen(*text), (uint8_t *)*text } });
}

static bool write_profile(struct pprof *pprof, const struct recording *first, FILE *out,
			  GError **error)
{
	enum { QUICKEST = 1 };

	emit_heading(pprof, first);
	chain_nodes(pprof);
	emit_samples(pprof);
	emit_locations(pprof);
	emit_names(pprof);

	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(QUICKEST);
	size_t room = libdeflate_gzip_compress_bound(compressor, pprof->packed.count);
	g_autofree uint8_t *zipped = g_malloc(room);
	size_t size = libdeflate_gzip_compress(compressor, pprof->packed.items, pprof->packed.count,
					       zipped, room);

	libdeflate_free_compressor(compressor);
	return fwrite(zipped, 1, size, out) == size ||
	       fail_errno(error, "cannot write the profile");
}

bool export_pprof(const struct export_request *request, FILE *out, GError **error)
{
	struct pprof pprof = { 0 };

	pool_init(&pprof.strings);
	array_resize(&pprof.chains, 1);

	bool written =
		stacks_init(&pprof.stacks, request->profile,
			    &(struct stack_options){ .label = label_set_of, .context = &pprof },
			    error) &&
		write_profile(&pprof, profile_recording(request->profile, 0), out, error);

	stacks_free(&pprof.stacks);
	pool_free(&pprof.strings);
	table_free(&pprof.label_sets);
	table_free(&pprof.chains);
	table_free(&pprof.functions);
	array_free(&pprof.packed);
	return written;
}
