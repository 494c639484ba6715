/*
 * A recording's file and the samples in it. It knows nothing of the reader and the writer, which
 * are built on it. Private to store/.
 */
#pragma once

#include "store/chunk.h"
#include "store/side_chunk.h"
#include "system/draft.h"

enum { SAMPLES_A_CHUNK = 1 << 13, TABLE_BYTES_A_CHUNK = 1 << 20 };

typedef ARRAY(struct sample) sample_list;

struct storage {
	struct chunk_file file;
	ARRAY(struct chunk) sample_chunks;
	sample_list pending; /* in neither the chunks nor the totals yet */
	TABLE(struct sample) totals;
	ARRAY(uint32_t) last_totals; /* for each point, 1 + the row that it last added to; or 0 */
	bool has_totals; /* with `pending`, they cover every sample */
	bool only_totals; /* samples are not kept one by one */

	/* The rest is for writing. */
	bool writing;
	bool in_memory; /* it holds only samples, and is never read back as a file */
	char *facts_written;
	struct planes planes;
	struct side_writer side;
	struct draft draft;
	char *original; /* of a draft: the path of the file that it will replace */
};

/* These two take the descriptor: of a file to read, and of an empty one to write. */
struct storage *storage_new(int fd);
struct storage *storage_begin(int fd);
/* These two return NULL with errno set. A draft is to replace `old`, whose file is at `path`. */
struct storage *storage_begin_in_memory(bool only_totals);
struct storage *storage_begin_draft(const struct storage *old, const char *path);
void storage_free(struct storage *storage);

/* The two steps that put a draft in its original's place. */
bool storage_sync_draft(struct storage *storage, GError **error);
bool storage_rename_draft(struct storage *storage, GError **error);

/* Appends rows of a table, in as many chunks as they need. */
void storage_write_rows(struct storage *storage, enum chunk_kind kind, const void *rows,
			size_t count);
/* Moves the pending samples into the totals and the file. */
void storage_write_pending(struct storage *storage);
/* Ends `only_totals`. The samples so far become ones without times. */
void storage_keep_times(struct storage *storage);
/* Moves the totals to a copy of the same samples. */
void storage_take_totals(struct storage *copy, struct storage *from);
/* Appends the totals, if they would save enough reading. */
void storage_write_totals(struct storage *storage);

/* Replaces what `samples` held with those of one chunk. */
bool storage_read_samples(struct chunk_file *file, const struct recording *recording,
			  const struct chunk *chunk, sample_list *samples, GError **error);
/* Visits the samples in a file, which need not be the recording's present one. */
bool storage_scan(const struct storage *storage, const struct recording *recording,
		  sample_visitor *visit, void *context, GError **error);
