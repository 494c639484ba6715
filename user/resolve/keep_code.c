#include "resolve/keep_code.h"

#include <inttypes.h>

#include "elf/demangle.h"
#include "x86/instruction.h"

enum { LARGEST_BODY = 4 << 20 };

struct target {
	uint64_t address, module;
};

struct keeper {
	struct naming *naming;
	struct names *names;
	struct decoder *decoder;
	landmark_list landmarks;
	TABLE(struct target) targets; /* those that have been looked up */
};

static void keep_lines(struct keeper *keeper, struct body *body)
{
	struct names *names = keeper->names;
	uint64_t end;

	body->first_line = names->lines.count;
	for (uint64_t at = body->address; at - body->address < body->size; at = MAX(end, at + 1)) {
		uint32_t scope = naming_scope(keeper->naming, body->function, at, &end);

		if (names->lines.count == body->first_line ||
		    array_last(&names->lines)->scope != scope)
			array_push(&names->lines, (struct line){ at - body->address, scope });
	}
	body->line_count = names->lines.count - body->first_line;
}

static void keep_label(struct keeper *keeper, uint64_t address)
{
	struct naming *naming = keeper->naming;
	const struct image_ops *ops = naming->image->ops;
	uint32_t before = keeper->targets.count;
	struct code_range referent;

	if (table_intern(&keeper->targets, (struct target){ address, naming->module }) < before)
		return;
	if (!ops->range_at(naming->image, address, &referent) &&
	    !(ops->referent_at && ops->referent_at(naming->image, address, &referent)))
		return;
	if (!referent.symbol)
		return;

	g_autofree char *name =
		referent.function ? g_strdup(referent.function) : symbol_part_name(referent.symbol);
	g_autoptr(GString) text = g_string_new(name);

	if (address != referent.address)
		g_string_append_printf(text, "+0x%" PRIx64, address - referent.address);
	array_push(&keeper->names->labels,
		   (struct label){ address, naming->module,
				   recording_string(naming->own, text->str) });
}

static void keep_labels(struct keeper *keeper, const struct body *body)
{
	keeper->landmarks.count = 0;
	decoder_sweep(keeper->decoder, keeper->names->code.items + body->code, body->code_size,
		      body->address, NULL, 0, &keeper->landmarks);
	for_each(landmark, &keeper->landmarks) {
		const struct instruction *instruction = &landmark->instruction;

		if (instruction->target && (instruction->target - body->address >= body->size ||
					    instruction->flow == FLOW_CALL))
			keep_label(keeper, instruction->target);
	}
}

static void keep_bytes(struct keeper *keeper, struct body *body)
{
	struct image *image = keeper->naming->image;
	const uint8_t *bytes = image->ops->bytes(image, body->address, body->size);
	struct names *names = keeper->names;

	if (!bytes)
		return;
	body->code = names->code.count;
	body->code_size = body->size;
	array_reserve(&names->code, body->size);
	memcpy(names->code.items + body->code, bytes, body->size);
	names->code.count += body->size;
	if (image->ops->conceal)
		image->ops->conceal(image, body->address, names->code.items + body->code,
				    body->size);
	keep_labels(keeper, body);
}

static void keep_function(struct keeper *keeper, uint32_t row)
{
	struct image *image = keeper->naming->image;
	const struct body *first = &keeper->names->bodies.items[row];
	struct code_range parts[MOST_PARTS_OF_FUNCTION], range = { first->address, first->size };
	unsigned count = image_parts(image, &range, parts);

	keeper->naming->module = keeper->names->functions.items[first->function].module;
	for (unsigned i = 0; i < count; i++) {
		uint32_t part = i ? naming_body(keeper->naming, &parts[i]) : row;
		struct body *body = &keeper->names->bodies.items[part];

		if (body->line_count || body->size > LARGEST_BODY)
			continue;
		keep_lines(keeper, body);
		keep_bytes(keeper, body);
	}
}

void keep_code(struct naming *naming, const bool *wanted)
{
	struct keeper keeper = { naming, &naming->own->names,
				 decoder_new(naming->image->is_32_bit) };

	for (uint32_t row = 1, count = keeper.names->bodies.count; row < count; row++)
		if (wanted[row])
			keep_function(&keeper, row);
	decoder_free(keeper.decoder);
	array_free(&keeper.landmarks);
	table_free(&keeper.targets);
}
