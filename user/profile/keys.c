#include "profile/keys.h"

#include <inttypes.h>

#include "base/name.h"
#include "base/text.h"
#include "dwarf/position.h"
#include "profile/data.h"
#include "profile/filter.h"
#include "resolve/resolve.h"
#include "store/cores.h"
#include "store/facts.h"

const char *const key_names[KEY_COUNT + 1] = {
	[KEY_HOST] = "host",
	[KEY_PROCESS] = "process",
	[KEY_PID] = "pid",
	[KEY_THREAD] = "thread",
	[KEY_CPU] = "cpu",
	[KEY_EVENT] = "event",
	[KEY_MODULE] = "module",
	[KEY_FUNCTION] = "function",
	[KEY_INLINED] = "inlined",
	[KEY_FILE] = "file",
	[KEY_LINE] = "line",
	[KEY_ADDRESS] = "address",
	[KEY_STACK] = "stack",
	[KEY_MARK] = "mark",
	[KEY_STATE] = "state",
	[KEY_SYSCALL] = "syscall",
	[KEY_WAKER] = "waker",
	[KEY_SIZE] = "size",
	[KEY_TIER] = "tier",
	[KEY_CORE] = "core",
	[KEY_VARIABLE] = "variable",
	[KEY_MAPPING] = "mapping",
	[KEY_CACHELINE] = "cacheline",
	[KEY_LEVEL] = "level",
};

/* Each holds 1 + what was worked out for a row of some table, or 0. */
typedef ARRAY(uint32_t) memo;

/* The value of a body's function, as last worked out for this module. */
struct body_function {
	uint32_t module, known;
};

/* The value of a stack with the location that was last sampled beneath it. */
struct whole_stack {
	uint32_t location, known;
};

struct key_reader {
	struct recording *recording;
	struct dictionary *dictionary;
	uint32_t *last_names;
	memo strings, stacks;
	memo values[KEY_COUNT];
	ARRAY(struct body_function) functions;
	ARRAY(struct whole_stack) whole_stacks;
};

void dictionary_init(struct dictionary *dictionary)
{
	*dictionary = (struct dictionary){ 0 };
	pool_init(&dictionary->strings);
	array_resize(&dictionary->values, 1);
}

void dictionary_free(struct dictionary *dictionary)
{
	pool_free(&dictionary->strings);
	table_free(&dictionary->values);
}

static uint32_t *memo_at(memo *remembered, uint32_t row)
{
	if (row >= remembered->count)
		array_resize(remembered, (size_t)row + 1);
	return &remembered->items[row];
}

struct key_reader *key_reader_new(struct recording *recording, struct dictionary *dictionary)
{
	struct key_reader *reader = g_new(struct key_reader, 1);

	*reader = (struct key_reader){ recording, dictionary };
	reader->last_names = thread_names(recording);
	return reader;
}

void key_reader_free(struct key_reader *reader)
{
	array_free(&reader->strings);
	array_free(&reader->stacks);
	array_free(&reader->whole_stacks);
	array_free(&reader->functions);
	g_free(reader->last_names);
	for (enum key key = 0; key < KEY_COUNT; key++)
		array_free(&reader->values[key]);
	g_free(reader);
}

static uint32_t text_of(struct key_reader *reader, uint32_t string)
{
	uint32_t *known = memo_at(&reader->strings, string);

	if (!*known)
		*known = 1 + pool_intern(&reader->dictionary->strings,
					 recording_text(reader->recording, string));
	return *known - 1;
}

static struct value named(struct key_reader *reader, uint32_t string)
{
	return (struct value){ .text = text_of(reader, string),
			       .known = string ? VALUE_HAS_TEXT : 0 };
}

static struct value numbered(struct value value, uint64_t number)
{
	value.number = number;
	value.known |= VALUE_HAS_NUMBER;
	return value;
}

static uint32_t intern(struct key_reader *reader, struct value value)
{
	return table_intern(&reader->dictionary->values, value);
}

static uint32_t module_value(struct key_reader *reader, const struct place *place)
{
	return intern(reader, named(reader, reader->recording->modules.items[place->module].path));
}

static struct value function_value(struct key_reader *reader, const struct place *place,
				   uint32_t row)
{
	const struct function *function = &reader->recording->names.functions.items[row];
	struct value value = named(reader, function->name);

	value.owner = module_value(reader, place);
	if (function->name) {
		value.distinction = text_of(reader, function->file);
		value.number = function->line; /* for overloads */
	} else if (place->body && reader->dictionary->offsets_as_names) {
		const struct module *module = &reader->recording->modules.items[place->module];
		g_autofree char *text = name_stand_in(
			recording_text(reader->recording, module->path), function->line);

		value.text = pool_intern(&reader->dictionary->strings, text);
	}
	return value;
}

static struct value address_value(struct key_reader *reader, const struct place *place)
{
	const struct module *module = &reader->recording->modules.items[place->module];
	struct value value = { .owner = module_value(reader, place),
			       .distinction = text_of(reader, module->build_id) };

	return place->address || module->kind != MODULE_UNKNOWN ? numbered(value, place->address)
								: value;
}

static struct value place_value(struct key_reader *reader, enum key key, uint32_t location)
{
	const struct names *names = &reader->recording->names;
	const struct place *place = &names->places.items[location];
	const struct scope *scope = &names->scopes.items[place->scope];

	switch (key) {
	case KEY_MODULE:
		return named(reader, reader->recording->modules.items[place->module].path);
	case KEY_FUNCTION:
		return function_value(reader, place, names->bodies.items[place->body].function);
	case KEY_INLINED:
		return function_value(reader, place, scope->function);
	case KEY_TIER:
		return named(reader, names->bodies.items[place->body].tier);
	case KEY_FILE:
		return named(reader, scope->file);
	case KEY_LINE: {
		struct value value = { .owner = intern(reader, named(reader, scope->file)) };

		return scope->line ? numbered(value, scope->line) : value;
	}
	default:
		return address_value(reader, place);
	}
}

static struct value thread_value(struct key_reader *reader, uint32_t row)
{
	return numbered(named(reader, reader->last_names[row]),
			reader->recording->threads.items[row].tid);
}

/* "64-127": the sizes of one bit length. */
static struct value size_value(struct key_reader *reader, uint32_t size_class)
{
	if (!size_class || size_class > 65)
		return (struct value){ 0 };

	uint64_t least = size_class > 1 ? UINT64_C(1) << (size_class - 2) : 0;
	g_autofree char *text =
		least > 1 ? g_strdup_printf("%" PRIu64 "-%" PRIu64, least, 2 * least - 1)
			  : g_strdup(least ? "1" : "0");

	return (struct value){ .text = pool_intern(&reader->dictionary->strings, text),
			       .known = VALUE_HAS_TEXT };
}

static struct value data_value(struct key_reader *reader, enum key key, uint32_t detail)
{
	struct value value = { 0 };
	g_autofree char *text = data_key_text(reader->recording, key, detail, &value.distinction);

	value.text = pool_intern(&reader->dictionary->strings, text ?: "");
	value.known = text ? VALUE_HAS_TEXT : 0;
	return value;
}

static struct value row_value(struct key_reader *reader, enum key key, uint32_t row)
{
	const struct recording *recording = reader->recording;
	struct value none = { 0 };

	switch (key) {
	case KEY_HOST:
		return named(reader,
			     recording_string(reader->recording, fact_text(recording, "host")));
	case KEY_PROCESS:
		return named(
			reader,
			recording->processes.items[recording->threads.items[row].process].name);
	case KEY_PID:
		return numbered(
			none,
			recording->processes.items[recording->threads.items[row].process].pid);
	case KEY_THREAD:
		return thread_value(reader, row);
	case KEY_WAKER:
		row = recording->details.items[row].waker;
		return recording->threads.items[row].tid
			       ? thread_value(reader, row)
			       : named(reader, recording->threads.items[row].name);
	case KEY_SIZE:
		return size_value(reader, recording->details.items[row].size_class);
	case KEY_VARIABLE:
	case KEY_MAPPING:
	case KEY_CACHELINE:
	case KEY_LEVEL:
		return data_value(reader, key, row);
	case KEY_CORE:
		return named(reader, recording_string(
					     reader->recording,
					     cores_name(recording, cores_type_of(recording, row))));
	case KEY_CPU:
		return hits_have_cpus(recording) ? numbered(none, row) : none;
	case KEY_EVENT:
	case KEY_STATE:
		return named(reader, recording->event_types.items[row].name);
	case KEY_MARK:
	case KEY_SYSCALL:
		return named(reader, row);
	default:
		return place_value(reader, key, row);
	}
}

/* The row of whichever table decides the key's value. */
static uint32_t deciding_row(enum key key, const struct hit *hit)
{
	switch (key) {
	case KEY_HOST:
		return 0;
	case KEY_PROCESS:
	case KEY_PID:
	case KEY_THREAD:
		return hit->sample.thread;
	case KEY_CORE:
	case KEY_CPU:
		return hit->sample.cpu;
	case KEY_EVENT:
		return hit->event_type;
	case KEY_MARK:
		return hit->sample.mark;
	case KEY_STATE:
		return hit->state;
	case KEY_SYSCALL:
		return hit->system_call;
	case KEY_WAKER:
	case KEY_VARIABLE:
	case KEY_MAPPING:
	case KEY_CACHELINE:
	case KEY_LEVEL:
	case KEY_SIZE:
		return hit->sample.detail;
	default:
		return hit->location;
	}
}

static uint32_t add_frame(struct key_reader *reader, uint32_t caller, struct value frame)
{
	frame.owner = caller;
	return intern(reader, numbered(frame, reader->dictionary->values.items[caller].number + 1));
}

/* A frame without a name keeps its module's as text, though the name counts as unknown. */
static struct value nameless_frame(struct key_reader *reader, const struct place *place)
{
	const struct module *module = &reader->recording->modules.items[place->module];

	if (module->kind == MODULE_CUT)
		return named(reader, module->path);
	return (struct value){ .text = text_of(reader, module->path) };
}

static uint32_t add_frames(struct key_reader *reader, uint32_t caller, uint32_t location)
{
	const struct names *names = &reader->recording->names;
	const struct place *place = &names->places.items[location];
	uint32_t functions[MOST_INLINE_DEPTH], depth = 0;

	for (uint32_t at = place->scope; at && depth < G_N_ELEMENTS(functions);
	     at = names->scopes.items[at].inlined_at)
		functions[depth++] = names->functions.items[names->scopes.items[at].function].name;
	if (!depth)
		functions[depth++] = 0;
	while (depth--)
		caller = add_frame(reader, caller,
				   functions[depth] ? named(reader, functions[depth])
						    : nameless_frame(reader, place));
	return caller;
}

/* A call comes after its caller, so one pass in order meets every caller first. */
static uint32_t stack_value(struct key_reader *reader, const struct hit *hit)
{
	if (!reader->stacks.count)
		array_push(&reader->stacks, 0);
	while (reader->stacks.count <= hit->sample.stack) {
		const struct call *call = &reader->recording->calls.items[reader->stacks.count];
		uint32_t value =
			add_frames(reader, reader->stacks.items[call->caller], call->location);

		array_push(&reader->stacks, value);
	}
	if (reader->whole_stacks.count < reader->stacks.count)
		array_resize(&reader->whole_stacks, reader->stacks.count);

	struct whole_stack *last = &reader->whole_stacks.items[hit->sample.stack];

	if (!last->known || last->location != hit->location)
		*last = (struct whole_stack){
			hit->location,
			1 + add_frames(reader, reader->stacks.items[hit->sample.stack],
				       hit->location)
		};
	return last->known - 1;
}

/* Bodies are far fewer than locations, so what is remembered by body stays in the cache. */
static uint32_t body_function(struct key_reader *reader, uint32_t location)
{
	const struct place *place = &reader->recording->names.places.items[location];

	if (place->body >= reader->functions.count)
		array_resize(&reader->functions, (size_t)place->body + 1);

	struct body_function *last = &reader->functions.items[place->body];

	if (!last->known || last->module != place->module)
		*last = (struct body_function){ place->module,
						1 + intern(reader, place_value(reader, KEY_FUNCTION,
									       location)) };
	return last->known - 1;
}

uint32_t key_reader_value(struct key_reader *reader, enum key key, const struct hit *hit)
{
	if (key == KEY_STACK)
		return stack_value(reader, hit);
	if (key == KEY_FUNCTION)
		return body_function(reader, hit->location);

	uint32_t row = deciding_row(key, hit), *known = memo_at(&reader->values[key], row);

	if (!*known)
		*known = 1 + intern(reader, row_value(reader, key, row));
	return *known - 1;
}

bool keys_parse(const char *list, enum key keys[MOST_KEYS], unsigned *count, GError **error)
{
	g_auto(GStrv) names = text_split_list(list);
	uint64_t seen = 0;

	*count = 0;
	for (char **name = names; *name; name++) {
		int key;

		if (!text_to_choice(*name, "a key of --by", key_names, &key, error))
			return false;
		if (seen >> key & 1)
			continue;
		if (*count == MOST_KEYS)
			return fail_usage(error, "--by takes at most %d keys", MOST_KEYS);
		seen |= UINT64_C(1) << key;
		keys[(*count)++] = key;
	}
	return *count || fail_usage(error, "--by needs a key, such as function");
}

bool key_needs(enum key key)
{
	return key == KEY_INLINED || key == KEY_STACK || key == KEY_FILE || key == KEY_LINE;
}

bool key_follows_from_point(enum key key)
{
	return key == KEY_HOST || key == KEY_EVENT || (key >= KEY_MODULE && key <= KEY_ADDRESS) ||
	       key == KEY_TIER;
}
