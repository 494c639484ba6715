/* The parts of a page's data, which web/data.js describes. Private to show/html. */
#pragma once

#include "analyse/annotation.h"
#include "show/html/page.h"

/* Functions with their source and instructions. */
struct page_code {
	json_t *functions, *files;
	uint32_t **instructions; /* for each recording and location: the number of its instruction,
				    or 0 */
	uint32_t instruction_count;
	unsigned source_files;
};

bool page_code_gather(struct page_code *code, const struct page_request *request, GError **error);

void page_code_free(struct page_code *code, unsigned recording_count);

/* Adds the samples, and the tables that they refer to, to `data`. */
bool page_samples_gather(json_t *data, const struct page_request *request,
			 const struct page_code *code, GError **error);
