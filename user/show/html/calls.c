/*
 * A page has its stacks twice. Nodes are functions, and so few enough to sum at every change of
 * range. Calls are instructions, with the frames inlined there, for the views that show lines.
 */
#include "base/short_names.h"
#include "profile/frames.h"
#include "resolve/sources.h"
#include "show/html/parts.h"

struct node {
	uint32_t caller, function, inlined;
};

struct page_frame {
	uint32_t function, file, line;
	uint32_t outer; /* the frame that it is inlined into, or 0 */
	uint32_t folds; /* how many frames further out is the line that it is shown under */
};

struct spot {
	uint32_t frame, instruction;
};

struct page_call {
	uint32_t caller, spot;
};

/* A location of the present run, whose innermost frame is this one of the stacks'. */
struct known_spot {
	uint32_t location, frame;
	uint32_t spot;
};

struct known_file {
	uint32_t module, path;
	uint32_t number;
};

struct pending {
	uint32_t stack, spot;
};

struct page_calls {
	struct page *page;
	TABLE(struct page_frame) frames;
	TABLE(struct spot) spots;
	TABLE(struct page_call) calls;
	ARRAY(uint32_t) modules; /* of each function: what the identities call it, or 0 */

	const struct run *run;
	TABLE(struct known_spot) known_spots;
	TABLE(struct known_file) known_files;
	ARRAY(uint32_t) of_stack;
	ARRAY(struct pending) pending;
};

struct page_calls *page_calls_new(struct page *page)
{
	struct page_calls *calls = g_new0(struct page_calls, 1);

	calls->page = page;
	array_resize(&calls->frames, 1);
	array_resize(&calls->spots, 1);
	array_resize(&calls->calls, 1);
	return calls;
}

static void forget_run(struct page_calls *calls)
{
	table_free(&calls->known_spots);
	table_free(&calls->known_files);
	array_free(&calls->of_stack);
}

void page_calls_free(struct page_calls *calls)
{
	forget_run(calls);
	table_free(&calls->frames);
	table_free(&calls->spots);
	table_free(&calls->calls);
	array_free(&calls->modules);
	array_free(&calls->pending);
	g_free(calls);
}

static uint32_t file_of(struct page_calls *calls, const struct frame *frame)
{
	const struct recording *recording = calls->run->recording;
	struct known_file key = { frame->module, recording->names.scopes.items[frame->scope].file };
	uint32_t row =
		table_intern_key(&calls->known_files, &key, offsetof(struct known_file, number));
	struct known_file *file = &calls->known_files.items[row];

	if (!file->number && key.path)
		file->number =
			page_code_file(&calls->page->code, recording_text(recording, key.path),
				       source_hash(recording, key.module, key.path));
	return file->number;
}

/* `nodes` has those of the location's frames, from the innermost. */
static uint32_t make_spot(struct page_calls *calls, uint32_t location, const uint32_t *nodes,
			  unsigned count)
{
	const struct page *page = calls->page;
	struct frame frames[MOST_INLINE_DEPTH];
	unsigned all = frames_at(calls->run->recording, location, frames), left = all;
	struct spot spot = { .instruction = page->code.instructions[calls->run->number][location] };

	while (count && left) {
		const struct stack_frame *named = stacks_frame(&page->stacks, nodes[--count]);
		const struct frame *frame = &frames[--left];
		struct page_frame made = { .function = named->function,
					   .file = file_of(calls, frame),
					   .line = named->line,
					   .outer = spot.frame };

		while (left + made.folds + 1 < all &&
		       frame[made.folds].scope !=
			       page->code.shown_scopes[calls->run->number][frame->scope])
			made.folds++;
		spot.frame = table_intern(&calls->frames, made);
		array_resize(&calls->modules, page->stacks.functions.count);
		if (page->identities)
			calls->modules.items[made.function] =
				page->identities->maps.items[calls->run->number]
					.modules[frame->module];
	}
	return table_intern(&calls->spots, spot);
}

/* Moves *node from the location's innermost frame to its caller's. */
static uint32_t take_spot(struct page_calls *calls, uint32_t location, uint32_t *node)
{
	const struct stacks *stacks = &calls->page->stacks;
	struct known_spot key = { location, stacks->nodes.items[*node].frame };
	uint32_t row =
		table_intern_key(&calls->known_spots, &key, offsetof(struct known_spot, spot));
	uint32_t nodes[MOST_INLINE_DEPTH], count = 0;

	do {
		nodes[count++] = *node;
		*node = stacks->nodes.items[*node].caller;
	} while (count < MOST_INLINE_DEPTH && stacks_frame(stacks, nodes[count - 1])->inlined);
	if (!calls->known_spots.items[row].spot)
		calls->known_spots.items[row].spot = make_spot(calls, location, nodes, count);
	return calls->known_spots.items[row].spot;
}

static uint32_t add_call(struct page_calls *calls, uint32_t caller, uint32_t spot)
{
	struct page_call call = { caller, spot };

	return table_intern_child(&calls->calls, &call, sizeof(call), caller);
}

uint32_t page_calls_add(struct page_calls *calls, const struct run *run, const struct hit *hit,
			uint32_t node)
{
	if (run != calls->run)
		forget_run(calls);
	calls->run = run;
	array_resize(&calls->of_stack, MAX(run_call_count(run), 1));

	uint32_t leaf = take_spot(calls, hit->location, &node), stack = hit->sample.stack;

	for (; stack && !calls->of_stack.items[stack]; stack = run_call(run, stack)->caller) {
		uint32_t spot = take_spot(calls, run_call(run, stack)->location, &node);

		array_push(&calls->pending, (struct pending){ stack, spot });
	}

	uint32_t call = calls->of_stack.items[stack];

	while (calls->pending.count) {
		struct pending next = calls->pending.items[--calls->pending.count];

		call = calls->of_stack.items[next.stack] = add_call(calls, call, next.spot);
	}
	return add_call(calls, call, leaf);
}

/* Each has its short name, its module, its file if verdicts need it, and any longer name. */
static json_t *functions_of(struct page_calls *calls)
{
	const struct page *page = calls->page;
	const struct stacks *stacks = &page->stacks;
	uint32_t count = stacks->functions.count;
	g_autofree struct full_name *names = g_new0(struct full_name, count);
	json_t *functions = json_array();

	array_resize(&calls->modules, count);
	for (uint32_t n = 0; n < count; n++) {
		const struct function_id *id = &stacks->functions.items[n];
		uint32_t renamed = id->is_marker ? 0 : calls->modules.items[n];

		names[n] = (struct full_name){
			.name = pool_text(&stacks->strings, id->name),
			.module = renamed ? pool_text(&page->identities->strings, renamed)
					  : pool_text(&stacks->strings, id->module),
			.file = pool_text(&stacks->strings, id->file),
			.line = id->line
		};
	}

	g_auto(GStrv) labels = short_names(names, count, true);

	for (uint32_t n = 0; n < count; n++) {
		const struct full_name *full = &names[n];
		g_autofree char *stand_in = *full->name	 ? NULL
					    : full->line ? name_stand_in(full->module, full->line)
							 : g_strdup("[unknown]");

		json_array_append_new(functions,
				      json_pack("[oooo*]", json_text(stand_in ?: labels[n]),
						json_text(full->module),
						json_text(page->identities ? full->file : ""),
						strcmp(stand_in ?: labels[n], full->name)
							? json_text(full->name)
							: NULL));
	}
	return functions;
}

uint32_t *page_calls_finish(struct page_calls *calls)
{
	struct page *page = calls->page;
	const struct stacks *stacks = &page->stacks;
	uint32_t *merged = g_new0(uint32_t, stacks->nodes.count);
	g_autofree uint32_t *own = g_new0(uint32_t, stacks->functions.count);
	TABLE(struct node) nodes = { 0 };

	array_resize(&nodes, 1);
	for (uint32_t row = 1; row < stacks->nodes.count; row++) {
		const struct stack_frame *frame = stacks_frame(stacks, row);
		struct node node = { .caller = merged[stacks->nodes.items[row].caller],
				     .function = frame->function,
				     .inlined = frame->inlined };

		merged[row] = table_intern_child(&nodes, &node, sizeof(node), node.caller);
	}
	json_object_set_new(page->data, "functions", functions_of(calls));
	for (uint32_t n = 0; n < stacks->own.count; n++)
		own[n] = stacks->own.items[n];
	page_pack(page, "functionOwn", own, stacks->functions.count, sizeof(*own), sizeof(*own));
	PACK(page, "nodeCaller", &nodes, caller);
	PACK(page, "nodeFunction", &nodes, function);
	PACK(page, "nodeInlined", &nodes, inlined);
	PACK(page, "callCaller", &calls->calls, caller);
	PACK(page, "callSpot", &calls->calls, spot);
	PACK(page, "spotFrame", &calls->spots, frame);
	PACK(page, "spotInstruction", &calls->spots, instruction);
	PACK(page, "frameFunction", &calls->frames, function);
	PACK(page, "frameFile", &calls->frames, file);
	PACK(page, "frameLine", &calls->frames, line);
	PACK(page, "frameOuter", &calls->frames, outer);
	PACK(page, "frameFolds", &calls->frames, folds);
	table_free(&nodes);
	return merged;
}
