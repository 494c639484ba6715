/* Copies names into a recording, from one module's own tables or from what it held before. */
#pragma once

#include "store/recording.h"

struct merge {
	struct recording *to;
	const struct names *from;
	const struct pool *from_strings;
	/* Where each row went; 0 until it is first needed. */
	uint32_t *strings, *functions, *scopes, *bodies;
};

void merge_begin(struct merge *merge, struct recording *to, const struct names *from,
		 const struct pool *from_strings);
void merge_end(struct merge *merge);

/* Each brings along whatever it refers to. */
struct place merge_place(struct merge *merge, uint32_t place);
uint32_t merge_body(struct merge *merge, uint32_t body);
void merge_label(struct merge *merge, const struct label *label);
void merge_source_file(struct merge *merge, const struct source_file *file);

/* Gives a body of the recording the bytes of one of these. */
void merge_code(struct merge *merge, const struct body *from, struct body *to);
