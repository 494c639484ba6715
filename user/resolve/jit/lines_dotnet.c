/* From native offsets to IL offsets by the runtime's map, and on to lines by the PDB. */
#include "base/file.h"
#include "base/sort.h"
#include "collect/jit/guarded.h"
#include "resolve/jit/assembly.h"
#include "resolve/jit/lines.h"
#include "resolve/jit/pdb.h"

enum { IL_UNMAPPED = -1, IL_PROLOGUE = -2, IL_EPILOGUE = -3 };
enum { SHA1_BYTES = 20, MD5_DIGITS = 32 };

struct open_pdb {
	GBytes *bytes; /* NULL if none was found */
	struct metadata tables;
	ARRAY(struct position) documents; /* filled in as they are needed */
};

struct il_entry {
	uint64_t key; /* the native offset, then whether it is mapped */
	int32_t il_offset;
};

static GBytes *read_file(const struct line_context *context, const char *path)
{
	AUTO_CLOSE int handle = guarded_find(context->root, path);
	AUTO_CLOSE int fd = guarded_reopen(handle);

	return guarded_read(fd, MOST_SIDE_FILE_BYTES);
}

/* Takes the bytes, and keeps them if they are the module's PDB. */
static bool try_pdb(struct open_pdb *pdb, const struct managed_module *module, GBytes *bytes)
{
	if (bytes && pdb_parse(&pdb->tables, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes),
			       module->pdb_guid))
		pdb->bytes = bytes;
	else
		g_bytes_unref(bytes);
	return pdb->bytes;
}

static GBytes *read_embedded_pdb(const struct line_context *context, const char *path)
{
	g_autoptr(GBytes) file = read_file(context, path);
	struct assembly assembly;

	return file && assembly_parse(&assembly, g_bytes_get_data(file, NULL),
				      g_bytes_get_size(file))
		       ? assembly_embedded_pdb(&assembly)
		       : NULL;
}

/* The path that the compiler recorded is in the build's own directory, so it comes second. */
static void find_pdb(struct open_pdb *pdb, const struct line_context *context,
		     const struct managed_module *module)
{
	g_autofree char *path = nettrace_text(module->path);
	g_autofree char *recorded = nettrace_text(module->pdb_path);
	const char *dot = strrchr(path, '.');
	g_autofree char *beside = g_strdup_printf("%.*s.pdb", dot ? (int)(dot - path) : 0, path);

	if (!try_pdb(pdb, module, read_file(context, beside)) &&
	    !try_pdb(pdb, module, read_file(context, recorded)))
		try_pdb(pdb, module, read_embedded_pdb(context, path));
}

static void close_pdb(void *open)
{
	struct open_pdb *pdb = open;

	g_bytes_unref(pdb->bytes);
	array_free(&pdb->documents);
	g_free(pdb);
}

static struct open_pdb *pdb_of(struct line_context *context, const struct managed_method *method)
{
	const struct managed_module *module = nettrace_module(context->trace, method);

	if (!module)
		return NULL;
	if (!context->pdbs)
		context->pdbs = g_hash_table_new_full(NULL, NULL, NULL, close_pdb);

	struct open_pdb *pdb = g_hash_table_lookup(context->pdbs, module);

	if (!pdb) {
		pdb = g_new0(struct open_pdb, 1);
		find_pdb(pdb, context, module);
		array_resize(&pdb->documents,
			     pdb->bytes ? pdb->tables.tables[DOCUMENTS].rows + 1 : 0);
		g_hash_table_insert(context->pdbs, (void *)module, pdb);
	}
	context->lacks_pdb |= !pdb->bytes;
	return pdb->bytes ? pdb : NULL;
}

/*
 * Sources are known by their MD5, and a PDB has another hash. A file that fails that one gets an
 * MD5 that nothing has, so that it is reported as changed and never shown.
 */
static const char *source_md5(struct line_context *context, const char *path, struct cursor hash)
{
	g_autoptr(GBytes) text = path && cursor_left(&hash) ? read_file(context, path) : NULL;

	if (!text)
		return NULL;

	GChecksumType type = cursor_left(&hash) == SHA1_BYTES ? G_CHECKSUM_SHA1 : G_CHECKSUM_SHA256;
	g_autofree char *found = g_compute_checksum_for_bytes(type, text);
	g_autofree char *md5 = g_compute_checksum_for_bytes(G_CHECKSUM_MD5, text);
	g_autoptr(GString) wanted = g_string_new(NULL);

	while (cursor_left(&hash) && wanted->len < strlen(found))
		g_string_append_printf(wanted, "%02x", cursor_u8(&hash));
	return keep_text(&context->strings, strcmp(found, wanted->str) ? wanted->str : md5,
			 MD5_DIGITS);
}

static struct position position_of(struct line_context *context, struct open_pdb *pdb,
				   const struct sequence_point *point)
{
	if (point->document >= pdb->documents.count)
		return (struct position){ 0 };

	struct position *document = &pdb->documents.items[point->document];

	if (!document->file) {
		g_autofree char *path = pdb_document(&pdb->tables, point->document);
		uint32_t hash =
			metadata_cell(&pdb->tables, DOCUMENTS, point->document, DOCUMENT_HASH);

		document->file = keep_text(&context->strings, path, strlen(path));
		document->md5 =
			source_md5(context, document->file, metadata_blob(&pdb->tables, hash));
	}
	return (struct position){ .file = document->file,
				  .line = point->line,
				  .md5 = document->md5 };
}

/* The last point at or before an IL offset, or else the first. */
static const struct sequence_point *point_for(const sequence_points *points, int32_t il_offset)
{
	if (il_offset == IL_EPILOGUE)
		return array_last(points);

	uint32_t before = il_offset < 0 ? 0 : array_count_up_to(points, il_offset);

	return &points->items[before ? before - 1 : 0];
}

void lines_from_pdb(struct line_table *table, struct line_context *context,
		    const struct managed_method *method)
{
	struct open_pdb *pdb = pdb_of(context, method);
	struct cursor native = span_cursor(method->il_map);
	struct cursor il = cursor_split(&native, method->il_map.size / 2);
	ARRAY(struct il_entry) entries = { 0 };
	sequence_points points = { 0 };

	if (pdb)
		pdb_sequence_points(&pdb->tables, method->token, &points);
	while (points.count && cursor_left(&il)) {
		int32_t il_offset = cursor_u32(&il);
		uint64_t key = (uint64_t)cursor_u32(&native) << 32;

		array_push(&entries,
			   (struct il_entry){ key | (il_offset != IL_UNMAPPED), il_offset });
	}
	array_sort_by_first(&entries);
	for_each(entry, &entries) {
		struct position position =
			position_of(context, pdb, point_for(&points, entry->il_offset));

		line_table_add(table, entry->key >> 32, &position,
			       position.file && entry->il_offset != IL_UNMAPPED);
	}
	array_free(&entries);
	array_free(&points);
}
