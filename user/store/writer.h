/*
 * All that changes a recording; code that only reads one may not include this. Rows are added to
 * its tables directly, and reach the file at the next flush. A failed write is remembered, and what
 * came before it still reads.
 */
#pragma once

#include "store/recording.h"

/* An empty recording. */
struct recording *recording_new(void);

/* The number of a text, which is added if it is new. */
static inline uint32_t recording_string(struct recording *recording, const char *text)
{
	return pool_intern(&recording->strings, text);
}

/* Empties the names, down to each table's row 0. */
void recording_forget_names(struct recording *recording);
/* Replaces the command, both as it was typed and as it was executed. "" changes nothing. */
void recording_set_command(struct recording *recording, const char *command);

/* Something that the user must know, with its reason and remedy. A repeated note is kept once. */
void note_add(struct recording *recording, const char *topic, const char *format, ...)
	G_GNUC_PRINTF(3, 4);
/* For a stage that runs again, and is about to say anew all that it has to say on its topic. */
void notes_withdraw(struct recording *recording, const char *topic);

/* Begins the file on `fd`, which the recording then owns; it must be open for reading too. */
void writer_begin(struct recording *recording, int fd, const char *path);

enum kept_detail { KEEP_TOTALS, KEEP_SAMPLES };

/* Begins a recording that lives in memory. */
bool writer_begin_in_memory(struct recording *recording, const char *path, enum kept_detail detail,
			    GError **error);
/* From now on such a recording keeps each sample's time after all. */
void writer_keep_times(struct recording *recording);

void writer_add(struct recording *recording, const struct sample *sample);

/* Puts everything added so far into the file. */
bool writer_flush(struct recording *recording, GError **error);
/* The bytes written so far. */
uint64_t writer_size(const struct recording *recording);

/* Adds the names and the totals, and marks the file as finished. */
bool writer_finish(struct recording *recording, GError **error);

/*
 * Writes the recording anew, with each sample passed through `change` if that is given. A sample
 * whose count becomes 0 is dropped. The old file stays until writer_finish has completed the new.
 * A change to a recording that was only opened is made in memory, and its file is left alone.
 */
bool writer_rewrite(struct recording *recording,
		    void (*change)(void *context, struct sample *sample), void *context,
		    GError **error);

/* A file may be moved, deleted or replaced while it is being written. */

/* Whether its path still leads to it. If it was only moved, the path is brought up to date. */
bool recording_locate(struct recording *recording);

/* Copies it to an empty file, and goes on in that. `fd` stays the caller's. Sets errno. */
bool recording_move(struct recording *recording, int fd, const char *path);
