#include "resolve/dotnet/pdb.h"

#include <limits.h>

#include "base/sort.h"
#include "elf/file.h"
#include "system/file.h"
#include "system/host.h"

bool pdb_parse(struct metadata *pdb, const void *bytes, size_t size, const uint8_t *guid)
{
	if (!metadata_parse(pdb, cursor_over(bytes, size)))
		return false;

	struct cursor header = pdb->pdb;
	const void *own_guid = cursor_take(&header, GUID_BYTES);

	return own_guid && !memcmp(own_guid, guid, GUID_BYTES);
}

void pdb_sequence_points(const struct metadata *pdb, uint32_t token, sequence_points *points)
{
	uint32_t row = token >> 24 == METHODS ? token & 0xffffff : 0;
	struct cursor blob =
		metadata_blob(pdb, metadata_cell(pdb, METHOD_LINES, row, LINES_POINTS));
	struct sequence_point point = { .document = metadata_cell(pdb, METHOD_LINES, row,
								  LINES_DOCUMENT) };
	bool seen_visible = false;

	metadata_unsigned(&blob); /* the signature of its locals */
	if (!point.document)
		point.document = metadata_unsigned(&blob);
	for (bool first = true; cursor_left(&blob); first = false) {
		uint32_t step = metadata_unsigned(&blob);

		if (!step && !first) {
			point.document = metadata_unsigned(&blob);
			continue;
		}
		point.il_offset += step;

		uint32_t height = metadata_unsigned(&blob);
		uint32_t width = metadata_unsigned(&blob);

		if (!height && !width)
			continue;
		point.line +=
			seen_visible ? (uint32_t)metadata_signed(&blob) : metadata_unsigned(&blob);
		metadata_unsigned(&blob); /* the column */
		seen_visible = true;
		if (!blob.overrun)
			array_push(points, point);
	}
}

/* A path is stored as its separator and a list of parts. */
char *pdb_document(const struct metadata *pdb, uint32_t document)
{
	struct cursor blob =
		metadata_blob(pdb, metadata_cell(pdb, DOCUMENTS, document, DOCUMENT_NAME));
	char separator = cursor_u8(&blob);
	GString *path = g_string_new(NULL);

	for (bool first = true; cursor_left(&blob) && path->len < PATH_MAX; first = false) {
		struct cursor part = metadata_blob(pdb, metadata_unsigned(&blob));

		if (separator && !first)
			g_string_append_c(path, separator == '\\' ? '/' : separator);
		g_string_append_len(path, (const char *)part.at, MIN(cursor_left(&part), PATH_MAX));
	}
	return g_string_free(path, FALSE);
}

enum { SHA1_BYTES = 20, MD5_DIGITS = 32 };

struct pdb_lines {
	int root;
	struct pool *strings;
	GBytes *bytes;
	struct metadata tables;
	ARRAY(struct position) documents; /* filled in as they are needed */
};

static GBytes *read_file(int root, const char *path)
{
	AUTO_CLOSE int handle = root < 0 ? -1 : guarded_find(root, path);
	AUTO_CLOSE int fd = root < 0 ? file_open_regular(path) : file_reopen_regular(handle);

	return guarded_read(fd, MOST_SIDE_FILE_BYTES);
}

/* Takes the bytes, and keeps them if they are the PDB that is wanted. */
static bool try_pdb(struct pdb_lines *pdb, const struct pdb_request *request, GBytes *bytes)
{
	if (bytes && pdb_parse(&pdb->tables, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes),
			       request->guid))
		pdb->bytes = bytes;
	else
		g_bytes_unref(bytes);
	return pdb->bytes;
}

static GBytes *read_embedded_pdb(const struct pdb_request *request)
{
	if (request->assembly)
		return assembly_embedded_pdb(request->assembly);

	g_autoptr(GBytes) file = read_file(request->root, request->assembly_path);
	struct assembly assembly;

	return file && assembly_parse(&assembly, g_bytes_get_data(file, NULL),
				      g_bytes_get_size(file))
		       ? assembly_embedded_pdb(&assembly)
		       : NULL;
}

/* The path that the compiler recorded is in the build's own directory, so it comes second. */
static bool find_pdb(struct pdb_lines *pdb, const struct pdb_request *request)
{
	const char *path = request->assembly_path, *dot = strrchr(path, '.');
	g_autofree char *beside = g_strdup_printf("%.*s.pdb", dot ? (int)(dot - path) : 0, path);
	g_autoptr(GPtrArray) moved = candidates_new();

	if (try_pdb(pdb, request, read_file(request->root, beside)) ||
	    try_pdb(pdb, request, read_file(request->root, request->recorded_path)) ||
	    try_pdb(pdb, request, read_embedded_pdb(request)))
		return true;
	if (request->search)
		candidates_add_moved(moved, beside, request->search->binaries,
				     request->search->mappings);
	for (unsigned i = 0; i < moved->len; i++)
		if (try_pdb(pdb, request, read_file(-1, moved->pdata[i])))
			return true;
	return false;
}

struct pdb_lines *pdb_lines_open(const struct pdb_request *request, struct pool *strings)
{
	struct pdb_lines pdb = { .root = request->root, .strings = strings };

	if (!find_pdb(&pdb, request))
		return NULL;
	array_resize(&pdb.documents, pdb.tables.tables[DOCUMENTS].rows + 1);
	return g_memdup2(&pdb, sizeof(pdb));
}

void pdb_lines_close(struct pdb_lines *pdb)
{
	if (!pdb)
		return;
	g_bytes_unref(pdb->bytes);
	array_free(&pdb->documents);
	g_free(pdb);
}

/*
 * Sources are known by their MD5, and a PDB has another hash. A file that fails that one gets an
 * MD5 that nothing has, so that it is reported as changed and never shown.
 */
static const char *source_md5(struct pdb_lines *pdb, const char *path, struct cursor hash)
{
	g_autoptr(GBytes) text = path && cursor_left(&hash) ? read_file(pdb->root, path) : NULL;

	if (!text)
		return NULL;

	GChecksumType type = cursor_left(&hash) == SHA1_BYTES ? G_CHECKSUM_SHA1 : G_CHECKSUM_SHA256;
	g_autofree char *found = g_compute_checksum_for_bytes(type, text);
	g_autofree char *md5 = g_compute_checksum_for_bytes(G_CHECKSUM_MD5, text);
	g_autofree char *wanted =
		build_id_text(hash.at, MIN(cursor_left(&hash), strlen(found) / 2));

	return keep_text(pdb->strings, strcmp(found, wanted) ? wanted : md5, MD5_DIGITS);
}

static struct position position_of(struct pdb_lines *pdb, const struct sequence_point *point)
{
	if (point->document >= pdb->documents.count)
		return (struct position){ 0 };

	struct position *document = &pdb->documents.items[point->document];

	if (!document->file) {
		g_autofree char *path = pdb_document(&pdb->tables, point->document);
		uint32_t hash =
			metadata_cell(&pdb->tables, DOCUMENTS, point->document, DOCUMENT_HASH);

		document->file = keep_text(pdb->strings, path, strlen(path));
		document->md5 = source_md5(pdb, document->file, metadata_blob(&pdb->tables, hash));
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

void pdb_lines_fill(struct pdb_lines *pdb, uint32_t token, il_map *map, struct code_lines *table)
{
	sequence_points points = { 0 };

	pdb_sequence_points(&pdb->tables, token, &points);
	array_sort_by_first(map);
	for (uint32_t i = 0; points.count && i < map->count; i++) {
		const struct il_entry *entry = &map->items[i];
		struct position position = position_of(pdb, point_for(&points, entry->il_offset));

		code_lines_add(table, entry->key >> 32, &position,
			       position.file && entry->il_offset != IL_UNMAPPED);
	}
	array_free(map);
	array_free(&points);
}
