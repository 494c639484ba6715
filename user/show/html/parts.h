/* The parts of a page's data, which web/data.js describes. Private to show/html. */
#pragma once

#include "analyse/annotation.h"
#include "show/html/page.h"

struct page_function {
	struct annotation annotation;
	uint32_t *files; /* the page's number for each of the annotation's */
};

/* Functions with their source and instructions. */
struct page_code {
	json_t *functions, *files;
	uint32_t **spots; /* for each recording and location: the number of its instruction, or 0 */
	uint32_t spot_count;
	unsigned source_files;
	struct annotator *annotator;
	ARRAY(struct page_function) pending; /* for page_code_disassemble */
};

bool page_code_gather(struct page_code *code, const struct page_request *request, GError **error);
/* Gives the functions their instructions. It may run beside page_samples_gather. */
void page_code_disassemble(struct page_code *code);
void page_code_free(struct page_code *code, unsigned recording_count);

/* Adds the samples, and the tables that they refer to, to `data`. */
bool page_samples_gather(json_t *data, const struct page_request *request,
			 const struct page_code *code, GError **error);

/* One 32-bit field of some rows: its bytes by significance, deflated, in base64. */
json_t *page_pack(const void *first, size_t count, size_t stride);
#define PACK(array, field)                                                        \
	page_pack((array)->count ? &(array)->items->field : NULL, (array)->count, \
		  sizeof(*(array)->items))
