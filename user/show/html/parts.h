/* The parts of a page's data, which web/data.js describes. Private to show/html. */
#pragma once

#include "analyse/annotation.h"
#include "profile/stacks.h"
#include "show/html/page.h"

/* Functions with their source and instructions. */
struct page_code {
	json_t *functions, *files;
	GString *assembly; /* a line for each instruction */
	GHashTable *file_numbers;
	uint32_t **instructions; /* for each recording and location: the number of its instruction,
				    or 0 */
	uint32_t **shown_scopes; /* for each recording, as in struct code_totals */
	uint32_t instruction_count;
	unsigned source_files;
};

/* What the parts share while a page is gathered. */
struct page {
	const struct page_request *request;
	json_t *data, *packed;
	struct page_code code;
	struct identities *identities; /* NULL if there is one version */
	struct stacks stacks;
	struct page_calls *calls;
	struct page_values *values;
	uint64_t start, slice; /* of the timeline, in nanoseconds */
	uint32_t slices;
};

static inline uint32_t page_slice_at(const struct page *page, uint64_t time)
{
	return MIN((time - MIN(time, page->start)) / page->slice, page->slices - 1);
}

/* pack.c: deflated and in base64, or "" for nothing. */
json_t *page_deflate(const void *bytes, size_t size);
/* Adds one field of some rows to the page, as a column of 32 bits or two. */
void page_pack(struct page *page, const char *name, const void *first, size_t count, size_t stride,
	       size_t size);

#define PACK(page, name, array, field)                                                        \
	page_pack(page, name, (array)->count ? &(array)->items->field : NULL, (array)->count, \
		  sizeof(*(array)->items), sizeof((array)->items->field))

/* code.c */
bool page_code_gather(struct page_code *code, const struct page_request *request, GError **error);
/* The number, from 1, of a source file as it was when it was profiled. */
uint32_t page_code_file(struct page_code *code, const char *path, const char *hash);
void page_code_free(struct page_code *code, unsigned recording_count);

/* calls.c: the stacks, both as functions and down to their lines and instructions. */
struct page_calls *page_calls_new(struct page *page);
/* The call that stands for a hit, which ends at `node` of the page's stacks. Give runs in order. */
uint32_t page_calls_add(struct page_calls *calls, const struct run *run, const struct hit *hit,
			uint32_t node);
/* Returns the page's node for each of the stacks'. The caller frees it. */
uint32_t *page_calls_finish(struct page_calls *calls);
void page_calls_free(struct page_calls *calls);

/* values.c: the values of the keys, matched across versions. Give runs in order. */
struct page_values *page_values_new(struct page *page);
uint32_t page_value(struct page_values *values, const struct run *run, enum key key,
		    const struct hit *hit);
/* The row for the keys that a hit's location decides. Each new track has one for the others. */
uint32_t page_values_of_place(struct page_values *values, const struct run *run,
			      const struct hit *hit);
void page_values_add_track(struct page_values *values, const struct run *run,
			   const struct hit *hit);
void page_values_finish(struct page_values *values);
void page_values_free(struct page_values *values);
/* Whether the timeline can have a lane for each of a key's values. */
bool page_has_lanes(const struct page *page, enum key key);

/* samples.c */
bool page_samples_gather(struct page *page, GError **error);

/* heap.c */
bool page_heap_gather(struct page *page, GError **error);

/* verdicts.c */
json_t *page_verdicts(const struct page_request *request);
