#define ZSTD_STATIC_LINKING_ONLY /* for the name of a parameter */
#include "store/chunk.h"

#include <errno.h>
#include <xxhash.h>

#include "system/file.h"

/* A plane this long repays a block, and so a code table, of its own. */
enum { LONG_PLANE = 2048 };
/* The zstd level that looks for a repeat only this many bytes apart. */
enum { SKIMMING = -20 };

static uint32_t header_check(const struct chunk_header *header)
{
	return XXH3_64bits(header, offsetof(struct chunk_header, header_check));
}

static void append(struct chunk_file *file, const void *bytes, size_t size)
{
	if (file->write_error)
		return;
	if (file_write(file->fd, bytes, size))
		file->size += size;
	else
		file->write_error = errno;
}

void chunk_file_begin(struct chunk_file *file)
{
	struct file_header header = { .version = FORMAT_VERSION };

	memcpy(header.magic, FORMAT_MAGIC, sizeof(header.magic));
	append(file, &header, sizeof(header));
}

void chunk_file_close(struct chunk_file *file)
{
	file_close(&file->fd);
	ZSTD_freeCCtx(file->compressor);
	ZSTD_freeDCtx(file->expander);
	array_free(&file->stored);
	array_free(&file->plain);
}

static size_t compress(struct chunk_file *file, enum chunk_kind kind, const struct planes *planes,
		       ZSTD_outBuffer out)
{
	ZSTD_inBuffer in = { planes->bytes.items, 0, 0 };

	if (!file->compressor)
		file->compressor = ZSTD_createCCtx();
	/* Samples are random draws: looking for repeats in them is wasted, but coding their bytes
	 * is not. */
	ZSTD_CCtx_setParameter(file->compressor, ZSTD_c_compressionLevel,
			       kind == CHUNK_SAMPLES ? SKIMMING : file->level);
	ZSTD_CCtx_setParameter(file->compressor, ZSTD_c_literalCompressionMode,
			       file->level > 0 ? ZSTD_ps_enable : ZSTD_ps_auto);
	ZSTD_CCtx_setPledgedSrcSize(file->compressor, planes->bytes.count);
	for_each(end, &planes->ends) {
		if (*end - in.pos >= LONG_PLANE && *end < planes->bytes.count) {
			in.size = *end;
			ZSTD_compressStream2(file->compressor, &out, &in, ZSTD_e_flush);
		}
	}
	in.size = planes->bytes.count;
	if (ZSTD_compressStream2(file->compressor, &out, &in, ZSTD_e_end) && !file->write_error)
		file->write_error = ENOMEM;
	return out.pos;
}

/* The header and the payload lie together at `bytes`. */
static struct chunk append_chunk(struct chunk_file *file, const void *bytes)
{
	struct chunk chunk = { .offset = file->size };

	memcpy(&chunk.header, bytes, sizeof(chunk.header));
	append(file, bytes, chunk_end(&chunk) - chunk.offset);
	if (chunk.header.kind < CHUNK_KINDS) {
		file->bytes_of[chunk.header.kind] += chunk_end(&chunk) - chunk.offset;
		file->rows_of[chunk.header.kind] += chunk.header.rows;
	}
	return chunk;
}

struct chunk chunk_write(struct chunk_file *file, enum chunk_kind kind, uint32_t rows,
			 const struct planes *planes)
{
	struct chunk_header header = { .kind = kind,
				       .rows = rows,
				       .plain_size = planes->bytes.count };
	size_t room = ZSTD_compressBound(planes->bytes.count) + 16 * planes->ends.count;

	if (header.plain_size > MOST_CHUNK_BYTES && !file->write_error)
		file->write_error = EFBIG;
	array_reserve(&file->stored, sizeof(header) + room);

	uint8_t *payload = file->stored.items + sizeof(header);

	header.stored_size = compress(file, kind, planes, (ZSTD_outBuffer){ payload, room, 0 });
	header.payload_check = XXH3_64bits(payload, header.stored_size);
	header.header_check = header_check(&header);
	memcpy(file->stored.items, &header, sizeof(header));
	return append_chunk(file, file->stored.items);
}

void chunk_write_bytes(struct chunk_file *file, enum chunk_kind kind, const void *bytes,
		       size_t size)
{
	chunk_write(file, kind, 0,
		    &(struct planes){ .bytes = { .items = (uint8_t *)bytes, .count = size } });
}

struct chunk chunk_copy(struct chunk_file *file, struct chunk_file *from, struct chunk chunk)
{
	if (!chunk_verify(from, &chunk) && !file->write_error)
		file->write_error = EIO;
	memcpy(from->stored.items, &chunk.header, sizeof(chunk.header));
	return append_chunk(file, from->stored.items);
}

bool chunk_read_header(struct chunk_file *file, uint64_t offset, struct chunk *chunk)
{
	struct chunk_header *header = &chunk->header;

	chunk->offset = offset;
	return file_read_at(file->fd, header, sizeof(*header), offset) &&
	       header->header_check == header_check(header) && header->rows <= MOST_CHUNK_ROWS &&
	       header->plain_size <= MOST_CHUNK_BYTES && chunk_end(chunk) <= file->size;
}

bool chunk_verify(struct chunk_file *file, const struct chunk *chunk)
{
	uint32_t size = chunk->header.stored_size;

	array_reserve(&file->stored, sizeof(chunk->header) + size);

	uint8_t *payload = file->stored.items + sizeof(chunk->header);

	return file_read_at(file->fd, payload, size, chunk->offset + sizeof(chunk->header)) &&
	       (uint32_t)XXH3_64bits(payload, size) == chunk->header.payload_check;
}

bool chunk_read(struct chunk_file *file, const struct chunk *chunk, struct cursor *payload)
{
	uint32_t size = chunk->header.plain_size;

	if (!chunk_verify(file, chunk))
		return false;
	if (!file->expander)
		file->expander = ZSTD_createDCtx();
	array_reserve(&file->plain, size);
	*payload = cursor_over(file->plain.items, size);
	return ZSTD_decompressDCtx(file->expander, file->plain.items, size,
				   file->stored.items + sizeof(chunk->header),
				   chunk->header.stored_size) == size;
}
