/*
 * The keys of `sepctl report --by`. A site's node gives its functions, its place the other keys
 * that a location decides, and a tick's track all the rest.
 */
#include "base/short_names.h"
#include "resolve/sources.h"
#include "show/html/parts.h"

/* As the kernel cuts it. */
enum { LONGEST_TASK_NAME = 15 };

enum holder { OF_NONE, OF_NODE, OF_COLUMN, OF_PLACE, OF_TRACK };

struct page_values {
	struct page *page;
	struct dictionary dictionary;
	ARRAY(uint32_t) columns[KEY_COUNT];
	uint32_t places;

	const struct run *run;
	struct key_reader *reader;
	ARRAY(uint32_t) place_plus_one; /* for each location */
	GHashTable *renamed; /* from the name that a binary gives its tasks, to both of its names */
};

static enum holder holder_of(const struct page *page, enum key key)
{
	if (!page->request->keys[key])
		return OF_NONE;
	if (key == KEY_FUNCTION || key == KEY_INLINED || key == KEY_STACK)
		return OF_NODE;
	return key == KEY_EVENT ? OF_COLUMN : key_table[key].from_point ? OF_PLACE : OF_TRACK;
}

bool page_has_lanes(const struct page *page, enum key key)
{
	return page->request->keys[key] &&
	       (key == KEY_THREAD || key == KEY_PROCESS || key == KEY_CPU || key == KEY_CORE ||
		key == KEY_MARK || key == KEY_BENCHMARK || (key == KEY_PID && !page->identities));
}

struct page_values *page_values_new(struct page *page)
{
	struct page_values *values = g_new0(struct page_values, 1);

	values->page = page;
	values->renamed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	dictionary_init(&values->dictionary);
	return values;
}

static void forget_run(struct page_values *values)
{
	g_clear_pointer(&values->reader, key_reader_free);
	array_free(&values->place_plus_one);
	g_hash_table_remove_all(values->renamed);
}

void page_values_free(struct page_values *values)
{
	forget_run(values);
	for (enum key key = 0; key < KEY_COUNT; key++)
		array_free(&values->columns[key]);
	g_hash_table_unref(values->renamed);
	dictionary_free(&values->dictionary);
	g_free(values);
}

static const char *module_across_builds(const struct page_values *values, uint32_t module)
{
	const struct identities *identities = values->page->identities;

	return pool_text(&identities->strings,
			 identities->maps.items[values->run->number].modules[module]);
}

static void turn_to(struct page_values *values, const struct run *run)
{
	const struct recording *recording = run->recording;

	if (run == values->run)
		return;
	forget_run(values);
	values->run = run;
	values->reader = key_reader_new(run, &values->dictionary);
	for (uint32_t n = 1; values->page->identities && n < recording->modules.count; n++) {
		const char *name =
			basename(recording_text(recording, recording->modules.items[n].path));

		if (strcmp(name, module_across_builds(values, n)))
			g_hash_table_replace(values->renamed, g_strndup(name, LONGEST_TASK_NAME),
					     (char *)module_across_builds(values, n));
	}
}

/* Ids differ from run to run, a binary may have been renamed, and an edit moves a file's lines. */
static struct value across_builds(struct page_values *values, enum key key, const struct hit *hit,
				  struct value value)
{
	const struct recording *recording = values->run->recording;
	const struct place *place = &recording->names.places.items[hit->location];
	struct pool *strings = &values->dictionary.strings;
	const char *text = pool_text(strings, value.text);

	if (key == KEY_LINE)
		value.distinction = g_str_hash(
			source_hash(recording, place->module,
				    recording->names.scopes.items[hit_scope(recording, hit)].file));
	if (key == KEY_MODULE)
		value.text = pool_intern(strings, module_across_builds(values, place->module));
	if (key != KEY_PROCESS && key != KEY_THREAD && key != KEY_COMM && key != KEY_WAKER)
		return value;
	return (struct value){ .text = pool_intern(
				       strings, g_hash_table_lookup(values->renamed, text) ?: text),
			       .known = value.known & VALUE_HAS_TEXT };
}

uint32_t page_value(struct page_values *values, const struct run *run, enum key key,
		    const struct hit *hit)
{
	turn_to(values, run);

	uint32_t row = key_reader_value(values->reader, key, hit);

	if (!values->page->identities)
		return row;

	struct value value = across_builds(values, key, hit, values->dictionary.values.items[row]);

	return table_intern(&values->dictionary.values, value);
}

static void add_row(struct page_values *values, const struct run *run, const struct hit *hit,
		    enum holder holder)
{
	for (enum key key = 0; key < KEY_COUNT; key++)
		if (holder_of(values->page, key) == holder)
			array_push(&values->columns[key], page_value(values, run, key, hit));
}

uint32_t page_values_of_place(struct page_values *values, const struct run *run,
			      const struct hit *hit)
{
	turn_to(values, run);
	if (hit->location >= values->place_plus_one.count)
		array_resize(&values->place_plus_one, hit->location + 1);
	if (!values->place_plus_one.items[hit->location]) {
		add_row(values, run, hit, OF_PLACE);
		values->place_plus_one.items[hit->location] = ++values->places;
	}
	return values->place_plus_one.items[hit->location] - 1;
}

void page_values_add_track(struct page_values *values, const struct run *run, const struct hit *hit)
{
	add_row(values, run, hit, OF_TRACK);
}

/* Each text, and how many of its parts tell it from the others if it is a path. */
static void add_texts(struct page *page, const struct pool *strings)
{
	g_autofree const char **endings = short_paths(strings->texts.items, strings->texts.count);
	g_autofree uint32_t *parts = g_new0(uint32_t, strings->texts.count);
	json_t *texts = json_array();

	for (uint32_t n = 0; n < strings->texts.count; n++) {
		json_array_append_new(texts, json_text(pool_text(strings, n)));
		for (const char *at = endings[n]; at;
		     at = strchr(at, '/') ? strchr(at, '/') + 1 : NULL)
			parts[n]++;
	}
	json_object_set_new(page->data, "texts", texts);
	page_pack(page, "textParts", parts, strings->texts.count, sizeof(*parts), sizeof(*parts));
}

void page_values_finish(struct page_values *values)
{
	static const char *const holders[] = { NULL, "node", "column", "place", "track" };
	static const char *const forms[] = { [FORM_TEXT] = "text",
					     [FORM_PATH] = "path",
					     [FORM_NUMBER] = "number",
					     [FORM_ADDRESS] = "address",
					     [FORM_STACK] = "stack" };
	struct page *page = values->page;
	json_t *keys = json_array();

	for (enum key key = 0; key < KEY_COUNT; key++) {
		const struct key_kind *kind = &key_table[key];
		enum holder holder = holder_of(page, key);
		g_autofree char *column = g_strconcat("by ", kind->name, NULL);

		if (holder >= OF_PLACE)
			page_pack(page, column, values->columns[key].items,
				  values->columns[key].count, sizeof(uint32_t), sizeof(uint32_t));
		if (holder)
			json_array_append_new(
				keys, json_pack("{ss si ss ss sb sb}", "name", kind->name, "number",
						key, "of", holders[holder], "form",
						forms[kind->form], "mayBeNone", kind->may_be_none,
						"lanes", page_has_lanes(page, key)));
	}
	add_texts(page, &values->dictionary.strings);
	json_object_set_new(page->data, "keys", keys);
	PACK(page, "valueText", &values->dictionary.values, text);
	PACK(page, "valueNumber", &values->dictionary.values, number);
	PACK(page, "valueOwner", &values->dictionary.values, owner);
	PACK(page, "valueKnown", &values->dictionary.values, known);
}
