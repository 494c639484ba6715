#include "profile/keys.h"

#include <inttypes.h>

#include "base/name.h"
#include "base/text.h"
#include "profile/filter.h"
#include "profile/frames.h"
#include "profile/identity.h"

struct key_reader {
	const struct run *run;
	const struct recording *recording;
	const struct names *names;
	struct dictionary *dictionary;
	struct string_map strings;
	struct stack_builder stacks;
	ARRAY(uint32_t) known[KEY_COUNT]; /* for each of a key's rows, 1 + its value, or 0 */
};

void dictionary_init(struct dictionary *dictionary)
{
	*dictionary = (struct dictionary){ 0 };
	pool_init(&dictionary->strings);
	array_resize(&dictionary->values, 1);
	/* Unlike a stack of one unknown frame. */
	array_push(&dictionary->stacks, (struct named_stack){ .frame = TABLE_ABSENT });
}

void dictionary_free(struct dictionary *dictionary)
{
	pool_free(&dictionary->strings);
	table_free(&dictionary->values);
	table_free(&dictionary->stacks);
}

const char *memory_level_name(unsigned level)
{
	static const char *const names[] = {
		[LEVEL_L1] = "L1",   [LEVEL_L2] = "L2",		[LEVEL_L3] = "L3",
		[LEVEL_RAM] = "RAM", [LEVEL_REMOTE] = "remote", [LEVEL_OTHER_CORE] = "other-core",
	};

	return level < G_N_ELEMENTS(names) ? names[level] : NULL;
}

bool has_memory_accesses(const struct recording *recording)
{
	for_each(detail, &recording->details)
		if (detail->level)
			return true;
	return false;
}

static struct value named(struct key_reader *reader, uint32_t string)
{
	return (struct value){ .text = string_map_get(&reader->strings, string),
			       .known = string ? VALUE_HAS_TEXT : 0 };
}

static struct value spelled(struct key_reader *reader, const char *text)
{
	uint32_t string = pool_intern(&reader->dictionary->strings, text);

	return (struct value){ .text = string, .known = string ? VALUE_HAS_TEXT : 0 };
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

static uint32_t value_at(struct key_reader *reader, enum key key, uint32_t row)
{
	__auto_type known = &reader->known[key];

	if (row >= known->count)
		array_resize(known, (size_t)row + 1);
	if (!known->items[row])
		known->items[row] = 1 + intern(reader, key_table[key].value_of(reader, row));
	return known->items[row] - 1;
}

uint32_t key_reader_value(struct key_reader *reader, enum key key, const struct hit *hit)
{
	uint32_t row = key_table[key].row_of(reader, hit);

	return key_table[key].value_of ? value_at(reader, key, row) : row;
}

/* Defines a `row_of`. Its expression may use `hit`, `names`, and the `place` of the hit. */
#define ROW_OF(function, expression)                                                           \
	static uint32_t function(struct key_reader *reader, const struct hit *hit)             \
	{                                                                                      \
		const struct names *names = reader->names;                                     \
		G_GNUC_UNUSED const struct place *place = &names->places.items[hit->location]; \
                                                                                               \
		return expression;                                                             \
	}

/* The rows of the keys of functions: the recording's own, then one for each module's other code. */
static uint32_t function_or_module(const struct names *names, uint32_t function, uint32_t module)
{
	return function ?: names->functions.count + module;
}

ROW_OF(no_row, 0)
ROW_OF(thread_row, hit->sample.thread)
ROW_OF(cpu_row, hit->sample.cpu)
ROW_OF(mark_row, hit->sample.mark)
ROW_OF(benchmark_row, hit->benchmark)
ROW_OF(detail_row, hit->sample.detail)
ROW_OF(event_row, hit->event_type)
ROW_OF(state_row, hit->state)
ROW_OF(system_call_row, hit->system_call)
ROW_OF(location_row, hit->location)
ROW_OF(module_row, place->module)
ROW_OF(scope_row, hit_scope(reader->recording, hit))
ROW_OF(function_row, function_or_module(names, hit_function(reader->recording, hit), place->module))
ROW_OF(inlined_row,
       function_or_module(names, names->scopes.items[hit_scope(reader->recording, hit)].function,
			  place->module))
ROW_OF(stack_row, stack_build(&reader->stacks, hit->sample.stack, hit->location,
			      hit_scope(reader->recording, hit)))

static struct value host_value(struct key_reader *reader, uint32_t unused)
{
	return spelled(reader, reader->recording->info.host);
}

static const struct process *process_of(const struct recording *recording, uint32_t thread)
{
	return &recording->processes.items[recording->threads.items[thread].process];
}

static struct value process_value(struct key_reader *reader, uint32_t thread)
{
	return named(reader,
		     reader->run->process_titles[reader->recording->threads.items[thread].process]);
}

static struct value pid_value(struct key_reader *reader, uint32_t thread)
{
	return numbered((struct value){ 0 }, process_of(reader->recording, thread)->pid);
}

static struct value comm_value(struct key_reader *reader, uint32_t thread)
{
	return named(reader, reader->run->thread_names[thread]);
}

static struct value thread_value(struct key_reader *reader, uint32_t thread)
{
	return numbered(comm_value(reader, thread), reader->recording->threads.items[thread].tid);
}

static struct value cpu_value(struct key_reader *reader, uint32_t cpu)
{
	struct value none = { 0 };

	return hits_have_cpus(reader->recording) ? numbered(none, cpu) : none;
}

static struct value core_value(struct key_reader *reader, uint32_t cpu)
{
	const struct run_info *info = &reader->recording->info;

	return spelled(reader, run_core_name(info, run_core_type(info, cpu)));
}

static struct value event_value(struct key_reader *reader, uint32_t event_type)
{
	return named(reader, reader->recording->event_types.items[event_type].name);
}

static struct value system_call_value(struct key_reader *reader, uint32_t string)
{
	return spelled(reader, pool_text(&reader->run->system_calls, string));
}

static struct value module_value(struct key_reader *reader, uint32_t module)
{
	return named(reader, reader->recording->modules.items[module].path);
}

static struct value function_value(struct key_reader *reader, uint32_t row)
{
	uint32_t count = reader->names->functions.count, function = row < count ? row : 0;
	uint32_t module = function ? reader->names->functions.items[row].module : row - count;
	struct function_id id = identity_within_build(&reader->strings, function, module);
	struct value value = { .owner = value_at(reader, KEY_MODULE, module) };

	if (id.name && !id.is_marker)
		return (struct value){ .text = id.name,
				       .owner = value.owner,
				       .distinction = id.file,
				       .number = id.line,
				       .known = VALUE_HAS_TEXT };
	if (function && reader->dictionary->offsets_as_names) {
		g_autofree char *text =
			name_stand_in(pool_text(&reader->dictionary->strings, id.module), id.line);

		value.text = spelled(reader, text).text;
	}
	return value;
}

static struct value file_value(struct key_reader *reader, uint32_t scope)
{
	return named(reader, reader->names->scopes.items[scope].file);
}

static struct value line_value(struct key_reader *reader, uint32_t scope)
{
	uint32_t line = reader->names->scopes.items[scope].line;
	struct value value = { .owner = value_at(reader, KEY_FILE, scope) };

	return line ? numbered(value, line) : value;
}

static struct value address_value(struct key_reader *reader, uint32_t location)
{
	const struct place *place = &reader->names->places.items[location];
	const struct module *module = &reader->recording->modules.items[place->module];
	struct value value = { .owner = value_at(reader, KEY_MODULE, place->module),
			       .distinction = named(reader, module->build_id).text };

	return place->address || module->kind != MODULE_UNKNOWN ? numbered(value, place->address)
								: value;
}

static struct value tier_value(struct key_reader *reader, uint32_t location)
{
	const struct names *names = reader->names;

	return named(reader, names->bodies.items[names->places.items[location].body].tier);
}

/* A frame without a name keeps its module's as text, though the name counts as unknown. */
static struct value frame_value(struct key_reader *reader, const struct frame *frame)
{
	const struct module *module = &reader->recording->modules.items[frame->module];
	uint32_t name = reader->names->functions.items[frame->function].name;
	struct value value = named(reader, name ?: module->path);

	if (name)
		value.owner = value_at(reader, KEY_INLINED, frame->function);
	else if (module->kind != MODULE_CUT)
		value.known = 0;
	return value;
}

static uint32_t push_frame(void *context, uint32_t caller, const struct frame *frame)
{
	struct key_reader *reader = context;
	struct named_stack stack = { caller, intern(reader, frame_value(reader, frame)) };

	return table_intern_child(&reader->dictionary->stacks, &stack, sizeof(stack), caller);
}

static struct value waker_value(struct key_reader *reader, uint32_t detail)
{
	uint32_t row = reader->recording->details.items[detail].waker;
	const struct thread *waker = &reader->recording->threads.items[row];

	return waker->tid ? thread_value(reader, row) : named(reader, waker->name);
}

/* "64-127": the sizes of one bit length. */
static struct value size_value(struct key_reader *reader, uint32_t detail)
{
	uint32_t size_class = reader->recording->details.items[detail].size_class;

	if (!size_class || size_class > 65)
		return (struct value){ 0 };

	uint64_t least = size_class > 1 ? UINT64_C(1) << (size_class - 2) : 0;
	g_autofree char *text =
		least > 1 ? g_strdup_printf("%" PRIu64 "-%" PRIu64, least, 2 * least - 1)
			  : g_strdup(least ? "1" : "0");

	return spelled(reader, text);
}

static struct value level_value(struct key_reader *reader, uint32_t detail)
{
	const struct detail *access = &reader->recording->details.items[detail];

	return spelled(reader, access->is_store ? "store" : memory_level_name(access->level));
}

static struct value mapping_value(struct key_reader *reader, uint32_t detail)
{
	uint32_t data = reader->recording->details.items[detail].data;

	return module_value(reader, reader->recording->locations.items[data].module);
}

static struct value variable_value(struct key_reader *reader, uint32_t detail)
{
	const struct names *names = reader->names;
	uint32_t data = reader->recording->details.items[detail].data;
	const struct body *body = &names->bodies.items[names->places.items[data].body];
	struct value value = named(reader, names->functions.items[body->function].name);
	const char *path =
		pool_text(&reader->dictionary->strings, mapping_value(reader, detail).text);

	if (value.known) {
		value.distinction = g_str_hash(path) + body->address;
		return value;
	}

	g_autofree char *text = g_strdup_printf(*path == '[' ? "%s" : "[%s]", basename(path));

	return spelled(reader, data ? text : NULL);
}

static struct value cache_line_value(struct key_reader *reader, uint32_t detail)
{
	const struct recording *recording = reader->recording;
	uint32_t row = recording->details.items[detail].data;
	const struct location *data = &recording->locations.items[row];
	const struct module *module = &recording->modules.items[data->module];
	g_autofree char *text =
		g_strdup_printf("%#" PRIx64 " in %s", data->offset / CACHE_LINE * CACHE_LINE,
				basename(recording_text(recording, module->path)));
	struct value value = spelled(reader, row ? text : NULL);

	value.distinction = recording->processes.items[module->process].pid;
	return value;
}

#define KEY(text, row, value) .name = (text), .row_of = (row), .value_of = (value)

const struct key_kind key_table[KEY_COUNT] = {
	[KEY_HOST] = { KEY("host", no_row, host_value), .from_point = true,
		       .needs = { CONTENT_HOST } },
	[KEY_PROCESS] = { KEY("process", thread_row, process_value), .needs = { CONTENT_THREADS } },
	[KEY_PID] = { KEY("pid", thread_row, pid_value), .form = FORM_NUMBER,
		      .needs = { CONTENT_THREADS } },
	[KEY_THREAD] = { KEY("thread", thread_row, thread_value), .needs = { CONTENT_THREADS },
			 .number_field = "tid" },
	[KEY_COMM] = { KEY("comm", thread_row, comm_value), .needs = { CONTENT_THREADS } },
	[KEY_CPU] = { KEY("cpu", cpu_row, cpu_value), .form = FORM_NUMBER,
		      .needs = { CONTENT_CPUS } },
	[KEY_EVENT] = { KEY("event", event_row, event_value), .from_point = true },
	[KEY_MODULE] = { KEY("module", module_row, module_value), .form = FORM_PATH,
			 .from_point = true },
	[KEY_FUNCTION] = { KEY("function", function_row, function_value), .from_point = true,
			   .owner = KEY_MODULE },
	[KEY_INLINED] = { KEY("inlined", inlined_row, function_value), .from_point = true,
			  .shows_lines = true, .owner = KEY_MODULE },
	[KEY_FILE] = { KEY("file", scope_row, file_value), .form = FORM_PATH, .from_point = true,
		       .shows_lines = true },
	[KEY_LINE] = { KEY("line", scope_row, line_value), .form = FORM_NUMBER, .from_point = true,
		       .shows_lines = true, .owner = KEY_FILE },
	[KEY_ADDRESS] = { KEY("address", location_row, address_value), .form = FORM_ADDRESS,
			  .from_point = true, .owner = KEY_MODULE },
	[KEY_STACK] = { KEY("stack", stack_row, NULL), .form = FORM_STACK,
			.needs = { CONTENT_STACKS }, .works_without = true, .shows_lines = true },
	[KEY_MARK] = { KEY("mark", mark_row, named), .needs = { CONTENT_MARKS },
		       .works_without = true, .may_be_none = true },
	[KEY_STATE] = { KEY("state", state_row, event_value), .needs = { CONTENT_WAITS } },
	[KEY_SYSCALL] = { KEY("syscall", system_call_row, system_call_value),
			  .needs = { CONTENT_SYSTEM_CALLS }, .may_be_none = true },
	[KEY_WAKER] = { KEY("waker", detail_row, waker_value), .needs = { CONTENT_WAITS },
			.may_be_none = true, .number_field = "waker_tid" },
	[KEY_SIZE] = { KEY("size", detail_row, size_value), .needs = { CONTENT_ALLOCATIONS } },
	[KEY_TIER] = { KEY("tier", location_row, tier_value), .needs = { CONTENT_JIT_CODE },
		       .from_point = true },
	[KEY_CORE] = { KEY("core", cpu_row, core_value),
		       .needs = { CONTENT_CORE_TYPES, CONTENT_CPUS } },
	[KEY_VARIABLE] = { KEY("variable", detail_row, variable_value),
			   .needs = { CONTENT_DATA_ADDRESSES } },
	[KEY_MAPPING] = { KEY("mapping", detail_row, mapping_value), .form = FORM_PATH,
			  .needs = { CONTENT_DATA_ADDRESSES } },
	[KEY_CACHELINE] = { KEY("cacheline", detail_row, cache_line_value),
			    .needs = { CONTENT_DATA_ADDRESSES } },
	[KEY_LEVEL] = { KEY("level", detail_row, level_value), .needs = { CONTENT_MEMORY_LEVELS } },
	[KEY_BENCHMARK] = { KEY("benchmark", benchmark_row, named), .needs = { CONTENT_BENCHMARKS },
			    .may_be_none = true },
};

struct key_reader *key_reader_new(const struct run *run, struct dictionary *dictionary)
{
	struct key_reader *reader = g_new(struct key_reader, 1);

	*reader = (struct key_reader){
		.run = run,
		.recording = run->recording,
		.names = &run->recording->names,
		.dictionary = dictionary,
		.strings = { .recording = run->recording, .strings = &dictionary->strings },
		.stacks = { .run = run, .push = push_frame, .context = reader },
	};
	return reader;
}

void key_reader_free(struct key_reader *reader)
{
	array_free(&reader->strings.known);
	stack_builder_free(&reader->stacks);
	for (enum key key = 0; key < KEY_COUNT; key++)
		array_free(&reader->known[key]);
	g_free(reader);
}

const char *const *key_names(void)
{
	static const char *names[KEY_COUNT + 1];

	for (enum key key = 0; key < KEY_COUNT; key++) {
		g_assert(key_table[key].name);
		names[key] = key_table[key].name;
	}
	return names;
}

const char *key_name_from_perf(const char *name)
{
	static const struct {
		const char *perfs;
		enum key key;
	} keys[] = {
		{ "tid", KEY_THREAD },	      { "dso", KEY_MODULE },
		{ "sym", KEY_FUNCTION },      { "symbol", KEY_FUNCTION },
		{ "srcfile", KEY_FILE },      { "srcline", KEY_LINE },
		{ "addr", KEY_ADDRESS },      { "symoff", KEY_ADDRESS },
		{ "mem", KEY_LEVEL },	      { "symbol_daddr", KEY_VARIABLE },
		{ "dso_daddr", KEY_MAPPING }, { "dcacheline", KEY_CACHELINE },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
		if (!g_ascii_strcasecmp(name, keys[i].perfs))
			return key_table[keys[i].key].name;
	return name;
}

bool keys_parse(const char *list, enum key keys[MOST_KEYS], unsigned *count, GError **error)
{
	g_auto(GStrv) names = text_split_list(list);
	uint64_t seen = 0;

	*count = 0;
	for (char **name = names; *name; name++) {
		int key;

		/* To perf this key means the heaviest first, as rows always are. */
		if (!strcmp(*name, "overhead"))
			continue;
		if (!text_to_choice(key_name_from_perf(*name), "a key of --by", key_names(), &key,
				    error))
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

struct report_fields keys_fields(const enum key *keys, unsigned count)
{
	struct report_fields fields = { 0 };
	bool shown[KEY_COUNT] = { 0 };

	for (unsigned n = 0; n < count; n++)
		shown[keys[n]] = true;
	for (unsigned n = 0; n < count; n++) {
		const struct key_kind *kind = &key_table[keys[n]], *owner = &key_table[kind->owner];
		struct report_field own = { .name = kind->name, .form = kind->form, .key = n };
		struct report_field beside = {
			.name = owner->name, .form = owner->form, .key = n, .of_owner = true
		};
		bool with_owner = kind->owner && !shown[kind->owner];

		/* A number follows its owner, as in "file:line". */
		if (with_owner && kind->form == FORM_NUMBER)
			fields.items[fields.count++] = beside;
		fields.items[fields.count++] = own;
		if (with_owner && kind->form != FORM_NUMBER)
			fields.items[fields.count++] = beside;
		if (kind->number_field)
			fields.items[fields.count++] = (struct report_field){
				.name = kind->number_field, .form = FORM_NUMBER, .key = n
			};
		shown[kind->owner] = true;
	}
	return fields;
}

const struct value **stack_frames(const struct dictionary *dictionary, uint32_t stack)
{
	const struct named_stack *stacks = dictionary->stacks.items;
	uint32_t depth = 0;

	for (uint32_t at = stack; at; at = stacks[at].caller)
		depth++;

	const struct value **frames = g_new0(const struct value *, depth + 1);

	for (; stack; stack = stacks[stack].caller)
		frames[--depth] = &dictionary->values.items[stacks[stack].frame];
	return frames;
}

void frame_append(GString *out, const struct dictionary *dictionary, const struct value *frame)
{
	const char *text = pool_text(&dictionary->strings, frame->text);

	if (frame->known & VALUE_HAS_TEXT || *text == '[')
		g_string_append(out, text);
	else
		g_string_append_printf(out, "[%s]", *text ? basename(text) : "unknown");
}

void field_append(GString *out, const struct dictionary *dictionary, const struct value *value,
		  enum field_form form)
{
	if (form == FORM_TEXT || form == FORM_PATH) {
		g_string_append(out, pool_text(&dictionary->strings, value->text));
	} else if (value->known & VALUE_HAS_NUMBER) {
		g_string_append_printf(out, form == FORM_ADDRESS ? "0x%" PRIx64 : "%" PRIu64,
				       value->number);
	}
}
