#include "store/side_file.h"

#include <fcntl.h>
#include <xxhash.h>

#include "store/storage.h"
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

enum { PIECE_BYTES = 1 << 20, TAIL_BYTES = 4096 };

struct contents {
	const uint8_t *bytes; /* if NULL, they are in `fd` */
	int fd;
	uint64_t size;
};

static bool read_contents(const struct contents *contents, uint64_t offset, void *into, size_t size)
{
	if (!contents->bytes)
		return file_read_at(contents->fd, into, size, offset);
	memcpy(into, contents->bytes + offset, size);
	return true;
}

static uint64_t hash_before(const struct contents *contents, uint64_t end)
{
	uint8_t tail[TAIL_BYTES];
	size_t size = MIN(end, sizeof(tail));

	return size && read_contents(contents, end - size, tail, size) ? XXH3_64bits(tail, size)
								       : 0;
}

/* How many more bytes may be written. The first time that none may, the file is told so. */
static uint64_t room_left(const struct side_store *store)
{
	struct storage *storage = store->recording->storage;
	const uint64_t *taken = storage->file.bytes_of;
	uint64_t used = taken[CHUNK_SIDE_BYTES] + taken[CHUNK_SIDE_USE];

	if (used < store->most_bytes)
		return store->most_bytes - used;
	if (!storage->side.is_full)
		chunk_write_bytes(&storage->file, CHUNK_SIDE_BYTES,
				  &(struct side_piece){ .offset = SIDE_STORE_FULL },
				  sizeof(struct side_piece));
	storage->side.is_full = true;
	return 0;
}

static bool write_piece(const struct side_store *store, struct side_stream *stream,
			const struct contents *contents)
{
	uint64_t room = room_left(store);
	size_t size = MIN(MIN(contents->size - stream->size, PIECE_BYTES), room);
	g_autofree struct side_piece *piece = g_malloc(sizeof(*piece) + size);

	*piece = (struct side_piece){ .key = stream->key, .offset = stream->size };
	if (!room || !read_contents(contents, stream->size, piece + 1, size))
		return false;
	chunk_write_bytes(&store->recording->storage->file, CHUNK_SIDE_BYTES, piece,
			  sizeof(*piece) + size);
	stream->size += size;
	return stream->size < contents->size;
}

static void store_contents(const struct side_store *store, uint64_t key,
			   const struct contents *contents)
{
	struct side_writer *side = &store->recording->storage->side;
	uint32_t row = table_intern_key(&side->streams, &(struct side_stream){ key }, sizeof(key));
	struct side_stream *stream = &side->streams.items[row];

	if (side->is_full)
		return;
	if (stream->size > contents->size ||
	    stream->tail_hash != hash_before(contents, stream->size))
		stream->size = 0;
	else if (stream->size == contents->size)
		return;
	while (write_piece(store, stream, contents))
		;
	stream->tail_hash = hash_before(contents, stream->size);
}

void side_store_file(const struct side_store *store, uint64_t key, int fd, uint64_t size)
{
	store_contents(store, key, &(struct contents){ .fd = fd, .size = size });
}

void side_store_bytes(const struct side_store *store, uint64_t key, const void *bytes, size_t size)
{
	store_contents(store, key,
		       &(struct contents){ .bytes = bytes ?: "", .fd = -1, .size = size });
}

void side_store_use(const struct side_store *store, uint64_t key, const struct side_file *file)
{
	struct storage *storage = store->recording->storage;
	struct side_use use = { .key = key,
				.time = file->time,
				.until = file->until,
				.module = file->module,
				.kind = file->kind };
	uint32_t known = storage->side.uses.count;

	if (!storage->side.is_full && table_intern(&storage->side.uses, use) == known &&
	    room_left(store))
		chunk_write_bytes(&storage->file, CHUNK_SIDE_USE, &use, sizeof(use));
}
