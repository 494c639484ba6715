#include "show/labels.h"

#include "base/short_names.h"

struct labels {
	bool full_names, modules_are_shown;
	GHashTable *texts; /* by key; NULL for each until one is asked for */
	ARRAY(const void *) keys;
	ARRAY(struct full_name) functions;
	ARRAY(const char *) modules;
	GStringChunk *storage;
	GStrv names;
};

struct labels *labels_new(bool full_names, bool modules_are_shown)
{
	struct labels *labels = g_new(struct labels, 1);

	*labels = (struct labels){ .full_names = full_names,
				   .modules_are_shown = modules_are_shown,
				   .texts = g_hash_table_new(NULL, NULL),
				   .storage = g_string_chunk_new(4096) };
	return labels;
}

void labels_free(struct labels *labels)
{
	g_hash_table_unref(labels->texts);
	array_free(&labels->keys);
	array_free(&labels->functions);
	array_free(&labels->modules);
	g_string_chunk_free(labels->storage);
	g_strfreev(labels->names);
	g_free(labels);
}

void labels_add(struct labels *labels, const void *key, struct full_name function)
{
	if (!function.name || !*function.name ||
	    !g_hash_table_insert(labels->texts, (void *)key, NULL))
		return;
	function.name = g_string_chunk_insert(labels->storage, function.name);
	array_push(&labels->keys, key);
	array_push(&labels->functions, function);
}

void labels_add_value(struct labels *labels, const struct dictionary *dictionary,
		      const struct value *function)
{
	const struct pool *strings = &dictionary->strings;

	labels_add(labels, function,
		   (struct full_name){
			   .name = pool_text(strings, function->text),
			   .module = pool_text(strings,
					       dictionary->values.items[function->owner].text),
			   .file = pool_text(strings, function->distinction),
			   .line = function->number });
}

void labels_add_module(struct labels *labels, const char *path)
{
	if (path && *path && g_hash_table_insert(labels->texts, (void *)path, NULL))
		array_push(&labels->modules, path);
}

static void settle(struct labels *labels)
{
	g_autofree const char **endings = short_paths(labels->modules.items, labels->modules.count);

	labels->names = (labels->full_names ? long_names : short_names)(
		labels->functions.items, labels->functions.count, labels->modules_are_shown);
	for (uint32_t n = 0; n < labels->keys.count; n++)
		g_hash_table_insert(labels->texts, (void *)labels->keys.items[n], labels->names[n]);
	for (uint32_t n = 0; n < labels->modules.count; n++)
		g_hash_table_insert(labels->texts, (void *)labels->modules.items[n],
				    (void *)endings[n]);
}

const char *label_of(struct labels *labels, const void *key)
{
	if (!labels->names)
		settle(labels);
	return g_hash_table_lookup(labels->texts, key);
}
