#include "resolve/naming.h"

#include <inttypes.h>

#include "elf/demangle.h"
#include "x86/instruction.h"

enum { LARGEST_BODY = 4 << 20 /* whose code is kept */ };

/* An image repeats its strings. Hashing their text makes a report by line 10% slower on javac. */
struct known_text {
	const char *text;
	uint32_t string;
	uint32_t is_listed_source;
};

struct known_entry {
	uint64_t symbol; /* a string */
	uint64_t address;
};

struct known_body {
	uint64_t address, size;
	uint64_t row;
};

static void drop_tags(struct names *names, uint64_t tag_bits)
{
	for_each(place, &names->places)
		place->address &= ~tag_bits;
	for_each(body, &names->bodies)
		body->address &= ~tag_bits;
	for_each(label, &names->labels)
		label->address &= ~tag_bits;
}

void naming_end(struct naming *naming)
{
	if (naming->image && naming->image->tag_bits)
		drop_tags(naming->names, naming->image->tag_bits);
	table_free(&naming->texts);
	table_free(&naming->bodies);
	table_free(&naming->entries);
}

static struct known_text *know_text(struct naming *naming, const char *text)
{
	struct known_text key = { .text = text };
	uint32_t row = table_intern_key(&naming->texts, &key, sizeof(key.text));
	struct known_text *known = &naming->texts.items[row];

	if (!known->string)
		known->string = pool_intern(naming->strings, text);
	return known;
}

static uint32_t string_of(struct naming *naming, const char *text)
{
	return know_text(naming, text)->string;
}

static uint32_t source_of(struct naming *naming, const struct position *position)
{
	struct known_text *known = know_text(naming, position->file);

	if (known->string && !known->is_listed_source) {
		known->is_listed_source = true;
		array_push(&naming->names->source_files,
			   (struct source_file){ known->string,
						 pool_intern(naming->strings, position->md5),
						 naming->module });
	}
	return known->string;
}

static struct function declared_at(struct naming *naming, const char *name,
				   const struct position *position)
{
	uint32_t file = string_of(naming, position->declared_file);

	return (struct function){ .name = string_of(naming, name),
				  .module = naming->module,
				  .file = file,
				  .line = file ? position->declared_line : 0 };
}

/*
 * Without DWARF, overloads differ in their symbols, and static functions of one name only in
 * their addresses. The copies that a compiler makes of one function do not count as different.
 */
static uint32_t distinction_of(struct naming *naming, const struct code_range *entry,
			       const char *name)
{
	g_autofree char *stem = g_strndup(entry->symbol, symbol_stem_length(entry->symbol));
	struct known_entry key = { .symbol = string_of(naming, entry->symbol),
				   .address = entry->address };
	uint32_t first = table_intern_key(&naming->entries, &key, sizeof(key.symbol));

	if (naming->entries.items[first].address != entry->address && !strchr(stem, '@'))
		return entry->address;
	return strcmp(stem, name) != 0 ? g_str_hash(stem) : 0;
}

static uint32_t function_at_entry(struct naming *naming, const struct code_range *entry)
{
	struct function function = { .module = naming->module, .line = entry->address };
	struct position positions[MOST_INLINE_DEPTH];
	uint64_t end;

	if (entry->function)
		function = declared_at(naming, entry->function,
				       &(struct position){ .declared_file = entry->declared_file,
							   .declared_line = entry->declared_line });
	if (entry->function || !entry->symbol)
		return table_intern(&naming->names->functions, function);

	g_autofree char *name = symbol_part_name(entry->symbol);
	unsigned depth = naming->lines ? naming->image->ops->positions(
						 naming->image, entry->address, positions, &end)
				       : 0;

	if (depth)
		function = declared_at(naming, NULL, &positions[depth - 1]);
	function.name = pool_intern(naming->strings, name);
	if (!function.file)
		function.line = distinction_of(naming, entry, name);
	return table_intern(&naming->names->functions, function);
}

static uint32_t function_of(struct naming *naming, const struct code_range *range)
{
	struct code_range parts[MOST_PARTS_OF_FUNCTION];
	unsigned count = range->is_entry ? 0 : image_parts(naming->image, range, parts);

	for (unsigned i = 0; i < count; i++)
		if (parts[i].is_entry)
			return function_at_entry(naming, &parts[i]);
	return function_at_entry(naming, range);
}

/* The body of a range, added if it is new. */
static uint32_t body_of(struct naming *naming, const struct code_range *range)
{
	struct names *names = naming->names;
	struct known_body key = { .address = range->address,
				  .size = range->size,
				  .row = names->bodies.count };
	uint32_t row = table_intern_key(&naming->bodies, &key, offsetof(struct known_body, row));

	if (naming->bodies.items[row].row == names->bodies.count) {
		struct body body = {
			.address = range->address,
			.size = MIN(range->size, UINT32_MAX),
			.function = function_of(naming, range),
			.symbol = string_of(naming, range->symbol),
			.tier = string_of(naming, range->tier),
			.is_32_bit = naming->image->is_32_bit,
		};

		array_push(&names->bodies, body);
	}
	return naming->bodies.items[row].row;
}

/* The innermost scope of an address in a function, which holds up to *end. */
static uint32_t scope_at(struct naming *naming, uint32_t function, uint64_t address, uint64_t *end)
{
	struct names *names = naming->names;
	struct position positions[MOST_INLINE_DEPTH];
	uint32_t scope = 0;

	*end = UINT64_MAX;

	unsigned depth = naming->lines ? naming->image->ops->positions(naming->image, address,
								       positions, end)
				       : 0;

	if (!depth)
		return table_intern(&names->scopes, (struct scope){ function });
	while (depth--) {
		const struct position *position = &positions[depth];
		struct scope inner = { .function = function,
				       .file = source_of(naming, position),
				       .line = position->line,
				       .inlined_at = scope,
				       .flags = position->flags };

		if (position->function) {
			struct function inlined = declared_at(naming, position->function, position);

			inner.function = table_intern(&names->functions, inlined);
		}
		scope = table_intern(&names->scopes, inner);
	}
	return scope;
}

static uint32_t add_place(struct naming *naming, struct place place)
{
	struct names *names = naming->names;

	if (!names->functions.items[names->bodies.items[place.body].function].name)
		place.reason = string_of(naming, reason_text(naming->reason));
	array_push(&names->places, place);
	return names->places.count - 1;
}

uint32_t naming_add_place(struct naming *naming, uint64_t address, unsigned back)
{
	struct code_range range;
	bool covered = naming->image->ops->range_at(naming->image, address - back, &range);
	uint64_t end;

	naming->module = covered && range.module ? range.module : naming->own_module;

	struct place place = { .address = address,
			       .module = naming->module,
			       .body = covered ? body_of(naming, &range) : 0 };

	place.scope = scope_at(naming, naming->names->bodies.items[place.body].function,
			       address - back, &end);
	return add_place(naming, place);
}

uint32_t naming_add_variable(struct naming *naming, uint64_t address)
{
	struct image *image = naming->image;
	struct code_range variable;
	bool known = image->ops->referent_at && image->ops->referent_at(image, address, &variable);

	naming->module = naming->own_module;
	return add_place(naming, (struct place){ .address = address,
						 .module = naming->module,
						 .body = known ? body_of(naming, &variable) : 0 });
}

uint32_t naming_add_bare_place(struct naming *naming, uint64_t offset)
{
	return add_place(naming, (struct place){ .address = offset, .module = naming->own_module });
}

struct target {
	uint64_t address, module;
};

struct keeper {
	struct naming *naming;
	struct decoder *decoder;
	landmark_list landmarks;
	TABLE(struct target) targets; /* those that have been looked up */
};

static void keep_lines(struct keeper *keeper, struct body *body)
{
	struct names *names = keeper->naming->names;
	uint64_t end;

	body->first_line = names->lines.count;
	for (uint64_t at = body->address; at - body->address < body->size; at = MAX(end, at + 1)) {
		uint32_t scope = scope_at(keeper->naming, body->function, at, &end);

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
	array_push(
		&naming->names->labels,
		(struct label){ address, naming->module, pool_intern(naming->strings, text->str) });
}

static void keep_labels(struct keeper *keeper, const struct body *body)
{
	keeper->landmarks.count = 0;
	decoder_sweep(keeper->decoder, keeper->naming->names->code.items + body->code,
		      body->code_size, body->address, NULL, 0, &keeper->landmarks);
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
	struct names *names = keeper->naming->names;

	if (!bytes)
		return;
	body->code = names->code.count;
	body->code_size = body->size;
	array_append(&names->code, bytes, body->size);
	if (image->ops->conceal)
		image->ops->conceal(image, body->address, names->code.items + body->code,
				    body->size);
	keep_labels(keeper, body);
}

static void keep_function(struct keeper *keeper, uint32_t row)
{
	struct image *image = keeper->naming->image;
	const struct body *first = &keeper->naming->names->bodies.items[row];
	struct code_range parts[MOST_PARTS_OF_FUNCTION],
		range = { .address = first->address, .size = first->size };
	unsigned count = image_parts(image, &range, parts);

	keeper->naming->module = keeper->naming->names->functions.items[first->function].module;
	for (unsigned i = 0; i < count; i++) {
		uint32_t part = i ? body_of(keeper->naming, &parts[i]) : row;
		struct body *body = &keeper->naming->names->bodies.items[part];

		if (body->line_count || body->size > LARGEST_BODY)
			continue;
		keep_lines(keeper, body);
		keep_bytes(keeper, body);
	}
}

void naming_keep_code(struct naming *naming, const bool *wanted)
{
	struct keeper keeper = { .naming = naming,
				 .decoder = decoder_new(naming->image->is_32_bit) };

	for (uint32_t row = 1, count = naming->names->bodies.count; row < count; row++)
		if (wanted[row])
			keep_function(&keeper, row);
	decoder_free(keeper.decoder);
	array_free(&keeper.landmarks);
	table_free(&keeper.targets);
}
