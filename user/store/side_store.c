#include "store/side_store.h"

#include <xxhash.h>

#include "store/storage.h"
#include "system/file.h"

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
