#include "store/side_file.h"

#include <fcntl.h>

#include "store/side_chunk.h"
#include "system/file.h"

void side_files_add(side_file_list *list, const struct side_file *file)
{
	if (!file->contents)
		return;
	array_push(list, *file);
	g_bytes_ref(file->contents);
	array_last(list)->root =
		file->kind == SIDE_NETTRACE ? fcntl(file->root, F_DUPFD_CLOEXEC, 0) : -1;
}

void side_files_free(side_file_list *list)
{
	for_each(file, list) {
		g_bytes_unref(file->contents);
		file_close(&file->root);
	}
	array_free(list);
}

struct read_stream {
	uint64_t key;
	GString *growing;
	GBytes *whole;
};

/* A stream is parsed once for each use, which a small file must not ask for without end. */
enum { MOST_USES_OF_A_BYTE = 256, FREE_USE_BYTES = 1 << 30 };

bool side_reader_take_bytes(struct side_reader *reader, struct cursor payload)
{
	struct side_piece piece;

	if (!cursor_copy(&payload, &piece, sizeof(piece)))
		return false;
	if (piece.offset == SIDE_STORE_FULL)
		return reader->was_full = true;

	uint32_t row = table_intern_key(&reader->streams, &(struct read_stream){ piece.key },
					sizeof(piece.key));
	struct read_stream *stream = &reader->streams.items[row];

	stream->growing = stream->growing ?: g_string_new(NULL);
	if (piece.offset > stream->growing->len)
		return false;
	g_string_truncate(stream->growing, piece.offset);
	g_string_append_len(stream->growing, (const char *)payload.at, cursor_left(&payload));
	return true;
}

bool side_reader_take_use(struct side_reader *reader, struct cursor payload)
{
	struct side_use use;

	if (!cursor_copy(&payload, &use, sizeof(use)))
		return false;
	/* A kind that a later version adds is of no use here. */
	if (use.kind <= SIDE_MEMORY)
		array_push(&reader->uses, use);
	return true;
}

/* The collector may have been killed, or run out of room, in the middle of a name. */
static GBytes *whole_lines(GBytes *text)
{
	const char *start = g_bytes_get_data(text, NULL);
	const char *last = memrchr(start, '\n', g_bytes_get_size(text));

	return g_bytes_new_from_bytes(text, 0, last ? last + 1 - start : 0);
}

static void give_files(struct side_reader *reader, struct recording *recording, uint64_t allowance)
{
	for_each(use, &reader->uses) {
		uint32_t row = table_find_key(&reader->streams, &use->key, sizeof(use->key));
		GBytes *contents = row == TABLE_ABSENT ? NULL : reader->streams.items[row].whole;

		if (!contents || !g_bytes_get_size(contents))
			continue;
		if (__builtin_sub_overflow(allowance, g_bytes_get_size(contents), &allowance)) {
			reader->was_full = true;
			break;
		}

		g_autoptr(GBytes) lines = use->kind == SIDE_PERF_MAP ? whole_lines(contents) : NULL;

		side_files_add(&recording->side_files,
			       &(struct side_file){ .module = use->module,
						    .kind = use->kind,
						    .contents = lines ?: contents,
						    .time = use->time,
						    .until = use->until,
						    .root = -1,
						    .author = (uid_t)-1 });
		recording->has_side_files = true;
	}
}

bool side_reader_finish(struct side_reader *reader, struct recording *recording)
{
	uint64_t allowance = FREE_USE_BYTES;

	for_each(stream, &reader->streams) {
		allowance += stream->growing->len * MOST_USES_OF_A_BYTE;
		stream->whole = g_string_free_to_bytes(stream->growing);
	}
	if (!recording->named)
		give_files(reader, recording, allowance);
	for_each(stream, &reader->streams)
		g_bytes_unref(stream->whole);
	table_free(&reader->streams);
	array_free(&reader->uses);
	return recording->named || !reader->was_full;
}
