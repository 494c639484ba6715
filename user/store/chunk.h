/* The file as a sequence of checksummed, compressed chunks. */
#pragma once

#include <zstd.h>

#include "base/cursor.h"
#include "store/schema.h"

#define FORMAT_MAGIC "\x89SEP\r\n\x1a\n"
enum { FORMAT_VERSION = 1, MOST_CHUNK_ROWS = 1 << 20, MOST_CHUNK_BYTES = 1 << 27 };

struct file_header {
	char magic[8];
	uint32_t version, reserved;
};

struct chunk_header {
	uint32_t kind, rows;
	uint32_t stored_size, plain_size;
	uint32_t payload_check;
	uint32_t header_check; /* apart, so that a reader can step over a damaged payload */
};

struct chunk {
	uint64_t offset;
	struct chunk_header header;
};

/*
 * Rows to and from the bytes of a chunk. Each field becomes a column, and each column a plane of
 * bytes for every byte in which its values differ, so that like bytes are compressed together.
 */

struct planes {
	ARRAY(uint8_t) bytes;
	ARRAY(uint32_t) ends; /* where each plane ends */
};

/* Replaces what `planes` held. */
void columns_encode(const struct schema *schema, const void *rows, size_t count,
		    struct planes *planes);

/* Fields that the bytes lack are zeroed, and columns that the schema lacks are skipped. */
bool columns_decode(const struct schema *schema, struct cursor bytes, void *rows, size_t count);

struct chunk_file {
	int fd;
	uint64_t size; /* up to the end of the last whole chunk, when writing */
	uint64_t bytes_of[CHUNK_KINDS], rows_of[CHUNK_KINDS]; /* in the chunks that were written */
	int write_error; /* the first errno; nothing is written after one */
	int level;
	ZSTD_CCtx *compressor;
	ZSTD_DCtx *expander;
	ARRAY(uint8_t) stored, plain;
};

void chunk_file_begin(struct chunk_file *file);
void chunk_file_close(struct chunk_file *file);

/* Appends a chunk, and returns where it is. A failure sets `write_error`. */
struct chunk chunk_write(struct chunk_file *file, enum chunk_kind kind, uint32_t rows,
			 const struct planes *planes);

/* Appends another file's chunk as it is. */
struct chunk chunk_copy(struct chunk_file *file, struct chunk_file *from, struct chunk chunk);

/* Like chunk_write, for a payload that is not rows. */
void chunk_write_bytes(struct chunk_file *file, enum chunk_kind kind, const void *bytes,
		       size_t size);

/* False if the header is damaged, or the chunk runs past the end of the file. */
bool chunk_read_header(struct chunk_file *file, uint64_t offset, struct chunk *chunk);
/* Whether the payload is intact. */
bool chunk_verify(struct chunk_file *file, const struct chunk *chunk);
/* Verifies and expands the payload, which lasts until the next call. */
bool chunk_read(struct chunk_file *file, const struct chunk *chunk, struct cursor *payload);

static inline uint64_t chunk_end(const struct chunk *chunk)
{
	return chunk->offset + sizeof(chunk->header) + chunk->header.stored_size;
}
