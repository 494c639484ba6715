/* The chunks that a side_store writes, and how they are read. Private to store/. */
#pragma once

#include "base/cursor.h"
#include "store/recording.h"

/* A CHUNK_SIDE_BYTES begins with this. The stream is cut to `offset`, and the rest appended. */
struct side_piece {
	uint64_t key, offset;
};
/* An offset that says that the streams had reached their limit. */
#define SIDE_STORE_FULL UINT64_MAX

/* The payload of a CHUNK_SIDE_USE. */
struct side_use {
	uint64_t key, time, until;
	uint32_t module, kind;
};

/* What a file being written has of a stream. */
struct side_stream {
	uint64_t key, size;
	uint64_t tail_hash; /* tells a file that has grown from one that was written anew */
};

struct side_writer {
	TABLE(struct side_stream) streams;
	TABLE(struct side_use) uses;
	bool is_full;
};

/* A zeroed one has read nothing. */
struct side_reader {
	TABLE(struct read_stream) streams;
	ARRAY(struct side_use) uses;
	bool was_full;
};

bool side_reader_take_bytes(struct side_reader *reader, struct cursor payload);
bool side_reader_take_use(struct side_reader *reader, struct cursor payload);
/*
 * Gives the recording its side files, unless it has names, and frees the reader. False if there was
 * no room for all of them.
 */
bool side_reader_finish(struct side_reader *reader, struct recording *recording);
