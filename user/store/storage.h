/* What the reader and the writer know of a recording's file. Private to store/. */
#pragma once

#include "store/chunk.h"
#include "store/side_chunk.h"
#include "system/draft.h"

/* Times are stored in these units. */
enum { TIME_STEP = 10000 };

struct storage {
	struct chunk_file file;
	ARRAY(struct chunk) sample_chunks;
	TABLE(struct sample) totals;
	ARRAY(uint32_t) last_totals; /* for each point, 1 + the row that it last added to; or 0 */
	bool has_totals; /* with `pending`, they cover every sample */
	ARRAY(struct point_sum) point_sums; /* emptied when samples are written */

	bool writing, in_memory, merges_threads;
	bool timed; /* samples are kept one by one, beside their totals */
	ARRAY(struct sample) pending;
	uint64_t sample_rows;
	uint32_t rows_written[CHUNK_KINDS];
	char *facts_written;
	struct planes planes;
	struct side_writer side;
	struct draft draft;
	char *original; /* while rewriting: the path of the file that this one will replace */
};

struct storage *storage_new(int fd);
/* Storage on an empty file, ready for writing. */
struct storage *storage_begin(int fd, bool in_memory, bool timed);
/* The same on a file that is to replace the recording's; NULL with errno set. */
struct storage *storage_begin_draft(const struct recording *recording);
/* Does nothing unless the storage is a rewrite. */
bool storage_replace_original(struct storage *storage, GError **error);
/* Its two steps. */
bool storage_sync_draft(struct storage *storage, GError **error);
bool storage_rename_draft(struct storage *storage, GError **error);
/* Replaces a finished file that holds side files by a copy without them, if that can be done. */
void storage_shed_side_files(struct recording *recording);
void storage_free(struct storage *storage);

typedef ARRAY(struct sample) sample_list;

/* Replaces what `samples` held with those of one chunk. */
bool storage_read_samples(struct chunk_file *file, const struct recording *recording,
			  const struct chunk *chunk, sample_list *samples, GError **error);
/* Visits the samples in a file, which need not be the recording's present one. */
bool storage_scan(const struct storage *storage, const struct recording *recording,
		  sample_visitor *visit, void *context, GError **error);
