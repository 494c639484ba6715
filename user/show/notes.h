/* The notes of a profile: merged across its recordings, and ranked by what they mean for a result.
 */
#pragma once

#include "profile/profile.h"

enum note_rank {
	NOTE_MINOR, /* it concerns few samples, or nothing that is shown */
	NOTE_USUAL,
	NOTE_WARNING, /* it undermines the result */
};

extern const char *const note_rank_names[];

struct ranked_note {
	const char *topic;
	char *text;
	enum note_rank rank;
};

typedef ARRAY(struct ranked_note) ranked_notes;

/* In the order in which they arose. */
ranked_notes notes_of(const struct profile *profile);
void ranked_notes_free(ranked_notes *notes);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ranked_notes, ranked_notes_free)
