#include "resolve/dotnet/pdb.h"

#include <limits.h>

#include "resolve/dotnet/assembly.h"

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
