#include "show/listing/listing.h"

#include <string.h>

#include "resolve/sources.h"

static void source_free(gpointer data)
{
	struct listed_source *source = data;

	g_strfreev(source->lines);
	g_free(source->problem);
	g_free(source);
}

static struct listed_source *read_source(const struct listing *listing,
					 const struct annotated_file *file)
{
	struct listed_source *source = g_new0(struct listed_source, 1);
	g_autoptr(GError) problem = NULL;

	source->lines = source_lines(annotator_recording(listing->annotator, file->recording),
				     file->module, file->string, listing->search, &problem);
	if (source->lines)
		source->count = g_strv_length(source->lines);
	else
		source->problem = g_strdup(problem->message);
	return source;
}

const struct listed_source *listing_source(struct listing *listing,
					   const struct annotated_file *file)
{
	/* Strings are held once each, so their addresses will do. */
	gpointer key = (gpointer)(*file->hash ? file->hash : file->path);

	if (!listing->sources)
		listing->sources = g_hash_table_new_full(NULL, NULL, NULL, source_free);
	if (!g_hash_table_contains(listing->sources, key))
		g_hash_table_insert(listing->sources, key, read_source(listing, file));
	return g_hash_table_lookup(listing->sources, key);
}

const char *listing_source_line(struct listing *listing, const struct annotation *annotation,
				uint32_t file, uint32_t line)
{
	if (!line)
		return NULL;

	const struct listed_source *source =
		listing_source(listing, &annotation->files.items[file]);

	return line <= source->count ? source->lines[line - 1] : NULL;
}

char *listing_column_name(const struct annotator *annotator, uint32_t column)
{
	const struct annotation_column *own = &annotator->columns.items[column];
	const char *path = annotator_recording(annotator, own->recording)->path;
	bool one_event = true;

	if (annotator->totals.count == 1)
		return g_strdup(own->event);
	for_each(other, &annotator->columns)
		one_event &= !strcmp(other->event, own->event);
	return one_event ? g_strdup(path) : g_strdup_printf("%s %s", path, own->event);
}

void listing_free(struct listing *listing)
{
	g_clear_pointer(&listing->sources, g_hash_table_unref);
}
