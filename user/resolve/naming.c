#include "resolve/naming.h"

#include "elf/demangle.h"

/* An image gives the same few strings again and again, and comparing pointers is quick. */
struct known_text {
	const char *text;
	uint32_t string;
	uint32_t is_listed_source;
};

struct known_body {
	uint64_t address, size;
	uint64_t row;
};

void naming_begin(struct naming *naming, struct image *image, uint32_t module, bool lines,
		  enum reason reason)
{
	*naming = (struct naming){ recording_new(),
				   image,
				   module,
				   module,
				   lines,
				   reason,
				   .entries = g_hash_table_new(NULL, NULL) };
}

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
		drop_tags(&naming->own->names, naming->image->tag_bits);
	table_free(&naming->texts);
	table_free(&naming->bodies);
	g_hash_table_unref(naming->entries);
}

static struct known_text *know_text(struct naming *naming, const char *text)
{
	struct known_text key = { text };
	uint32_t row = table_intern_key(&naming->texts, &key, sizeof(key.text));
	struct known_text *known = &naming->texts.items[row];

	if (!known->string)
		known->string = recording_string(naming->own, text);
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
		array_push(&naming->own->names.source_files,
			   (struct source_file){ known->string,
						 recording_string(naming->own, position->md5),
						 naming->module });
	}
	return known->string;
}

static struct function declared_at(struct naming *naming, const char *name,
				   const struct position *position)
{
	uint32_t file = string_of(naming, position->declared_file);

	return (struct function){ string_of(naming, name), naming->module, file,
				  file ? position->declared_line : 0 };
}

/*
 * Without DWARF, overloads differ in their symbols, and static functions of one name only in
 * their addresses. The copies that a compiler makes of one function do not count as different.
 */
static uint32_t distinction_of(struct naming *naming, const struct code_range *entry,
			       const char *name)
{
	g_autofree char *stem = g_strndup(entry->symbol, symbol_stem_length(entry->symbol));
	void *key = GUINT_TO_POINTER(string_of(naming, entry->symbol)), *first;

	if (!g_hash_table_lookup_extended(naming->entries, key, NULL, &first))
		g_hash_table_insert(naming->entries, key, GSIZE_TO_POINTER(entry->address));
	else if (GPOINTER_TO_SIZE(first) != entry->address && !strchr(stem, '@'))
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
		return table_intern(&naming->own->names.functions, function);

	g_autofree char *name = symbol_part_name(entry->symbol);
	unsigned depth = naming->lines ? naming->image->ops->positions(
						 naming->image, entry->address, positions, &end)
				       : 0;

	if (depth)
		function = declared_at(naming, NULL, &positions[depth - 1]);
	function.name = recording_string(naming->own, name);
	if (!function.file)
		function.line = distinction_of(naming, entry, name);
	return table_intern(&naming->own->names.functions, function);
}

unsigned image_parts(struct image *image, const struct code_range *range,
		     struct code_range parts[MOST_PARTS_OF_FUNCTION])
{
	parts[0] = *range;
	if (!image->ops->related_ranges)
		return 1;
	return 1 + image->ops->related_ranges(image, range, parts + 1, MOST_PARTS_OF_FUNCTION - 1);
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

uint32_t naming_body(struct naming *naming, const struct code_range *range)
{
	struct names *names = &naming->own->names;
	struct known_body key = { range->address, range->size, names->bodies.count };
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

uint32_t naming_scope(struct naming *naming, uint32_t function, uint64_t address, uint64_t *end)
{
	struct names *names = &naming->own->names;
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
		struct scope inner = { function, source_of(naming, position), position->line, scope,
				       position->flags };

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
	struct names *names = &naming->own->names;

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

	struct place place = { address, naming->module, covered ? naming_body(naming, &range) : 0 };

	place.scope = naming_scope(naming, naming->own->names.bodies.items[place.body].function,
				   address - back, &end);
	return add_place(naming, place);
}

uint32_t naming_add_variable(struct naming *naming, uint64_t address)
{
	struct image *image = naming->image;
	struct code_range variable;
	bool known = image->ops->referent_at && image->ops->referent_at(image, address, &variable);

	naming->module = naming->own_module;
	return add_place(naming, (struct place){ address, naming->module,
						 known ? naming_body(naming, &variable) : 0 });
}

uint32_t naming_add_bare_place(struct naming *naming, uint64_t offset)
{
	return add_place(naming, (struct place){ offset, naming->own_module });
}
