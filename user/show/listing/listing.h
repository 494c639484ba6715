/* Annotated functions, as text for a terminal or as CSV or JSON. */
#pragma once

#include "analyse/annotation.h"
#include "resolve/resolve.h"
#include "show/labels.h"
#include "show/text/format.h"

enum { VIEW_SOURCE = 1, VIEW_ASSEMBLY = 2, VIEW_INTERLEAVED = 4 };

struct listing {
	struct annotator *annotator;
	const struct search_paths *search;
	unsigned views;
	enum syntax syntax;
	bool full; /* long ranges with no samples are not folded */
	unsigned context; /* the rows kept on each side of one that has samples */
	struct labels *titles; /* for text: of the functions that are listed */
	bool lacks_counts; /* some text had no room for them */
	GHashTable *sources; /* the files read so far */
};

/* A source file as it was profiled, or the reason why it cannot be shown. */
struct listed_source {
	GStrv lines;
	uint32_t count;
	char *problem;
};

const struct listed_source *listing_source(struct listing *listing,
					   const struct annotated_file *file);
/* NULL if the file or the line is not there. */
const char *listing_source_line(struct listing *listing, const struct annotation *annotation,
				uint32_t file, uint32_t line);
/* Names a column by its event, its recording or both: whatever tells it from the others. */
char *listing_column_name(const struct annotator *annotator, uint32_t column);
void listing_free(struct listing *listing);

/* Each of these appends one function. */
void listing_text(struct listing *listing, const struct annotation *annotation, GString *out);
void listing_csv(struct listing *listing, const struct annotation *annotation, GString *out);
void listing_json(struct listing *listing, const struct annotation *annotation, GString *out);

/* What comes before the functions. The JSON is left open, inside the list "functions". */
void listing_text_legend(const struct listing *listing, GString *out);
void listing_csv_heading(const struct listing *listing, GString *out);
void listing_json_opening(const struct listing *listing, json_t *account, GString *out);
